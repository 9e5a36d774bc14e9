{{- /* The objects are those of "zonerouter manifests", in generated/. This only lays the values over them. */}}
{{- $v := .Values }}
{{- $name := .Release.Name }}
{{- if not (regexMatch "^zonerouter(-|$)" $name) }}{{ $name = print "zonerouter-" $name }}{{ end }}
{{- $first := eq $name "zonerouter" }}

{{- $env := dict "ZONEROUTER_INGRESS_CLASS" "" "ZONEROUTER_GATEWAY_CONTROLLER_NAME" "" }}
{{- if $v.ingress.enabled }}{{ $_ := set $env "ZONEROUTER_INGRESS_CLASS" (prepend $v.ingress.classes $name | join ",") }}{{ end }}
{{- if and $v.gateway.enabled (not $first) }}{{ $_ := set $env "ZONEROUTER_GATEWAY_CONTROLLER_NAME" (print "zonerouter.io/" $name) }}{{ end }}
{{- $_ := set $env "ZONEROUTER_ACME" (ternary "true" "" $v.acme.enabled) }}
{{- if $v.acme.enabled }}{{ $_ := set $env "ZONEROUTER_ACME_EMAIL" $v.acme.email }}{{ $_ = set $env "ZONEROUTER_ACME_DIRECTORY" $v.acme.directory }}{{ end }}
{{- if $v.shareHosts }}{{ $_ := set $env "ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK" "true" }}{{ end }}
{{- if $v.http3 }}{{ $_ := set $env "ZONEROUTER_HTTP3" "true" }}{{ end }}
{{- if $v.defaultCertificate }}{{ $_ := set $env "DEFAULT_CERTIFICATE_DIR" "/etc/zonerouter/default-certificate" }}{{ end }}
{{- if hasKey $v.env "ZONEROUTER_HTTP3" }}{{ fail "env.ZONEROUTER_HTTP3 would not open the UDP port; set http3 instead" }}{{ end }}
{{- range $key, $value := $v.env }}
  {{- if regexMatch "^(ROUTER_SERVICE_(HTTPS?_PORT|NAME|NAMESPACE)|STATS_PORT|ZONEROUTER_ACME|ZONEROUTER_DRAIN_ON_CORDON|ROUTER_WATCH_ENDPOINTS)$" $key }}
    {{- fail (printf "env.%s would need other objects to change too; use \"zonerouter manifests\" for that" $key) }}
  {{- end }}
  {{- $_ := set $env $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}

{{- $text := .Files.Get (ternary "generated/host-network.yaml" "generated/load-balancer.yaml" $v.hostNetwork) }}
{{- $text = $text | replace "namespace: zonerouter-release" "namespace: NAMESPACE" | replace "zonerouter-release" $name }}
{{- range $text | replace "namespace: NAMESPACE" (printf "namespace: %q" .Release.Namespace) | splitList "\n---\n" }}
  {{- $o := fromYaml . }}
  {{- $wanted := true }}
  {{- if or (eq $o.kind "IngressClass") (eq $o.metadata.name (print $name "-ingress")) }}{{ $wanted = $v.ingress.enabled }}{{ end }}
  {{- if or (eq $o.kind "GatewayClass") (eq $o.metadata.name (print $name "-gateway")) }}{{ $wanted = $v.gateway.enabled }}{{ end }}
  {{- if eq $o.metadata.name (print $name "-acme") }}{{ $wanted = $v.acme.enabled }}{{ end }}

  {{- if eq $o.kind "IngressClass" }}
    {{- if $first }}{{ $_ := set $o.spec "controller" "zonerouter.io/ingress-controller" }}{{ end }}
    {{- if $v.ingress.default }}{{ $_ := set $o.metadata "annotations" (dict "ingressclass.kubernetes.io/is-default-class" "true") }}{{ end }}
  {{- else if eq $o.kind "GatewayClass" }}
    {{- $_ := set $o.spec "controllerName" ($env.ZONEROUTER_GATEWAY_CONTROLLER_NAME | default "zonerouter.io/gateway-controller") }}
  {{- else if and (eq $o.kind "Service") (eq $o.metadata.name $name) }}
    {{- with $v.service.annotations }}{{ $_ := set $o.metadata "annotations" . }}{{ end }}
    {{- if $v.http3 }}{{ $_ := set $o.spec "ports" (append $o.spec.ports (dict "name" "http3" "port" 443 "targetPort" "http3" "protocol" "UDP")) }}{{ end }}
    {{- $_ := mergeOverwrite $o.spec $v.service.spec }}
    {{- if eq $o.spec.type "ClusterIP" }}{{ $_ := unset $o.spec "externalTrafficPolicy" }}{{ end }}
  {{- else if has $o.kind (list "Deployment" "DaemonSet") }}
    {{- if eq $o.kind "Deployment" }}{{ $_ := set $o.spec "replicas" $v.replicas }}{{ end }}
    {{- with $v.podAnnotations }}{{ $_ := set $o.spec.template.metadata "annotations" . }}{{ end }}
    {{- $pod := $o.spec.template.spec }}
    {{- $router := first $pod.containers }}
    {{- $_ := mergeOverwrite $router (dict "image" $v.image "resources" $v.resources) }}
    {{- range $router.ports }}
      {{- if and $v.http3 (eq .name "https") }}{{ $_ := set $router "ports" (append $router.ports (dict "name" "http3" "containerPort" .containerPort "protocol" "UDP")) }}{{ end }}
    {{- end }}
    {{- $all := list }}
    {{- range $router.env }}{{ if not (hasKey $env .name) }}{{ $all = append $all . }}{{ end }}{{ end }}
    {{- range $key, $value := $env }}{{ if $value }}{{ $all = append $all (dict "name" $key "value" $value) }}{{ end }}{{ end }}
    {{- $_ = set $router "env" $all }}
    {{- with $v.defaultCertificate }}
      {{- $_ := set $pod "volumes" (append $pod.volumes (dict "name" "default-certificate" "secret" (dict "secretName" .))) }}
      {{- $_ = set $router "volumeMounts" (append $router.volumeMounts (dict "name" "default-certificate" "mountPath" "/etc/zonerouter/default-certificate" "readOnly" true)) }}
    {{- end }}
    {{- $_ = mergeOverwrite $pod $v.podSpec }}
  {{- end }}

  {{- if $wanted }}
---
{{ toYaml $o }}
  {{- end }}
{{- end }}
