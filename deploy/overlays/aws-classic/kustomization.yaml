# zonerouter manifests --cloud aws-classic --alerts=false
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/service
  - ../../components/load-balancer
  - ../../components/aws-classic
  - ../../components/deployment
  - ../../components/even-zones
  - ../../components/openshift
