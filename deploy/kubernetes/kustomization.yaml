# Your settings. docs/guides/kubernetes.md explains them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
# Add tls, for encryption, and scale-on-demand, if your cluster has an adapter for external metrics.
components: []
images:
  - name: tensorfeed
    newName: tensorfeed
    newTag: 0.2.0
secretGenerator:
  # Make the file with: (umask 077; openssl rand -hex 32 > deploy/kubernetes/token)
  - name: tensorfeed-token
    files:
      - token
    options:
      # Trainers refer to it by name.
      disableNameSuffixHash: true
