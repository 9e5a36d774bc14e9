# A DaemonSet on the pod network. It needs one of the components openshift and
# kubernetes; the overlays show the combinations, and their order.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rights.yaml
  - ticket-keys.yaml
  - network.yaml
  - router.yaml
