# zonerouter manifests --publish load-balancer --private --zones a,b,c --alerts=false
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/service
  - ../../components/load-balancer
  - ../../components/private
  - ../../components/deployment
  - ../../components/even-zones
  - ../../components/openshift
