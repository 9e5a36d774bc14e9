# zonerouter manifests --nodes single --alerts=false
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/host-network
  - ../../components/control-plane
  - ../../components/single-node
  - ../../components/openshift
  - ../../components/openshift-scc
