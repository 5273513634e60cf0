# One image for the dispatcher and the workers. From the repository's root:
#   docker build -f deploy/Dockerfile -t tensorfeed .
ARG NODE_VERSION=22

FROM node:${NODE_VERSION}-bookworm AS build
WORKDIR /source
COPY . .
# This installs the build's Debian and npm packages first.
RUN mkdir /out && npm pack --pack-destination /out

FROM node:${NODE_VERSION}-bookworm-slim
# The npm packages that your functions use, such as @tensorflow/tfjs-node.
ARG PACKAGES=""
# Those whose install scripts may run under npm 12, with commas between.
ARG ALLOW_SCRIPTS="@tensorflow/tfjs-node,@tensorflow/tfjs-node-gpu"
WORKDIR /app
COPY --from=build /out/tensorfeed-*.tgz /opt/tensorfeed.tgz
RUN echo "allow-scripts=$ALLOW_SCRIPTS" > .npmrc \
  && npm install --no-audit --no-fund /opt/tensorfeed.tgz $PACKAGES \
  && npm cache clean --force \
  && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp tensorfeed \
  && install -d -o tensorfeed -g tensorfeed /var/lib/tensorfeed /data
ENV PATH=/app/node_modules/.bin:$PATH
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
RUN tensorfeed doctor
ENTRYPOINT ["tensorfeed"]
CMD ["--help"]
