# zonerouter manifests --nodes single
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/host-network
  - ../../components/low-ports
  - ../../components/control-plane
  - ../../components/single-node
  - ../../components/openshift
  - ../../components/openshift-scc
