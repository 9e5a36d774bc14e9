# zonerouter manifests --publish node-port --drain-on-cordon --alerts=false
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/service
  - ../../components/node-port
  - ../../components/infra
  - ../../components/drain-on-cordon
  - ../../components/openshift
