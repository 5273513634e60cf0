# Encrypts every connection. It needs the Secret tensorfeed-tls, with tls.crt, tls.key and ca.crt, as cert-manager
# writes them. All servers share that one certificate, which must be for the name tensorfeed-dispatcher.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: certificate.yaml
    target:
      kind: Deployment
      name: tensorfeed-.*
