# Serves Ingresses. The account may then read every Secret.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rights.yaml
  - class.yaml
