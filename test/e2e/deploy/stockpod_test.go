//go:build e2e

package deploy_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const controllerLabel = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"

// stockPod describes a router as the ingress operator runs it.
type stockPod struct {
	controller string
	// minor is that of OpenShift 4. Version 5.0 has the pod of 4.23.
	minor                int
	logging, hostNetwork bool
}

const syslogFolder = "/var/lib/rsyslog"

func asking(cpu, memory string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}}
}

func (s stockPod) template() (pod corev1.PodTemplateSpec) {
	pod.Labels = map[string]string{controllerLabel: s.controller}
	pod.Spec = corev1.PodSpec{ServiceAccountName: "router", HostNetwork: s.hostNetwork, TerminationGracePeriodSeconds: new(int64(3600))}
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
			Host: map[bool]string{true: "localhost"}[s.hostNetwork], Path: path, Port: intstr.FromInt(1936),
		}}}
	}
	router := corev1.Container{
		Name: "router", Image: stockImage, Resources: asking("100m", "256Mi"),
		Ports:         []corev1.ContainerPort{{Name: "http", ContainerPort: 80}, {Name: "https", ContainerPort: 443}, {Name: "metrics", ContainerPort: 1936}},
		LivenessProbe: probe("/healthz"), ReadinessProbe: probe("/healthz/ready"), StartupProbe: probe("/healthz/ready"),
		SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(true)},
	}
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		router.VolumeMounts = append(router.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: source.EmptyDir == nil})
	}
	secret := func(prefix string) corev1.VolumeSource {
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: prefix + s.controller}}
	}
	empty := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	const stats, metrics = "/var/lib/haproxy/conf/metrics-auth", "/etc/pki/tls/metrics-certs"
	env := fmt.Sprintf(`ROUTER_SERVICE_NAME=%s ROUTER_SERVICE_NAMESPACE=openshift-ingress ROUTER_DOMAIN=apps.test ROUTER_CANONICAL_HOSTNAME=router-%[1]s.apps.test
		DEFAULT_CERTIFICATE_DIR=/etc/pki/tls/private DEFAULT_DESTINATION_CA_PATH=/var/run/configmaps/service-ca/service-ca.crt
		STATS_PORT=1936 STATS_USERNAME_FILE=%s/statsUsername STATS_PASSWORD_FILE=%[2]s/statsPassword
		ROUTER_METRICS_TYPE=haproxy ROUTER_METRICS_TLS_CERT_FILE=%s/tls.crt ROUTER_METRICS_TLS_KEY_FILE=%[3]s/tls.key
		ROUTER_DISABLE_HTTP2=true ROUTER_THREADS=4 RELOAD_INTERVAL=5s SSL_MIN_VERSION=TLSv1.2 ROUTER_SET_FORWARDED_HEADERS=append
		ROUTER_LOAD_BALANCE_ALGORITHM=random ROUTER_TCP_BALANCE_SCHEME=source`, s.controller, stats, metrics)

	if s.minor >= 18 {
		pod.Annotations = map[string]string{"openshift.io/required-scc": map[bool]string{true: "hostnetwork", false: "restricted"}[s.hostNetwork]}
	}
	if s.minor >= 22 {
		env += " ROUTER_CURVES=X25519MLKEM768:X25519:P-256"
	}
	if s.minor >= 23 {
		env += " ROUTER_HAPROXY_ADMIN_UNIX_SOCKET=/var/lib/haproxy/run/admin.sock"
		router.Resources, router.SecurityContext = asking("25m", "64Mi"), &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)}
		pod.Spec.AutomountServiceAccountToken, pod.Spec.ShareProcessNamespace = new(false), new(true)
		pod.Spec.InitContainers = []corev1.Container{
			{Name: "init-router", Image: stockImage, Command: []string{"/bin/bash"}},
			{Name: "haproxy", Image: stockImage, Command: []string{"/var/lib/haproxy/start-haproxy"}, Resources: asking("100m", "256Mi"), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
		}
		mount("haproxy-config", "/var/lib/haproxy", empty)
		mount("kube-api-access", "/var/run/secrets/kubernetes.io/serviceaccount", corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
		}})
	}
	mount("default-certificate", "/etc/pki/tls/private", secret("router-certs-"))
	mount("metrics-certs", metrics, secret("router-metrics-certs-"))
	mount("stats-auth", stats, secret("router-stats-"))
	mount("service-ca-bundle", "/var/run/configmaps/service-ca", corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "service-ca-bundle"}},
	})
	var others []corev1.Container
	if s.logging {
		env += " ROUTER_LOG_LEVEL=info ROUTER_SYSLOG_ADDRESS=" + syslogFolder + "/rsyslog.sock"
		mount("rsyslog-socket", syslogFolder, empty)
		others = append(others, corev1.Container{Name: "logs", Image: stockImage, Command: []string{"/sbin/rsyslogd"}})
	}
	for assignment := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(assignment, "=")
		router.Env = append(router.Env, corev1.EnvVar{Name: name, Value: value})
	}
	pod.Spec.Containers = append([]corev1.Container{router}, others...)
	return pod
}
