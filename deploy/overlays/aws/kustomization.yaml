# zonerouter manifests --cloud aws --alerts=false
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/service
  - ../../components/load-balancer
  - ../../components/aws
  - ../../components/deployment
  - ../../components/even-zones
  - ../../components/openshift
