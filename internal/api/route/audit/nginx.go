package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/source/kube"
)

// readNginxSettings reports what ingress-nginx does to all Ingresses, of which
// their annotations show nothing.
func (in *Input) readNginxSettings(ctx context.Context, client *kube.Client) {
	for _, api := range in.Compile.APIs {
		api, ok := api.(*ingress.API)
		if !ok || !api.TakesOver() {
			continue
		}
		var list corev1.ConfigMapList
		if err := client.Get(ctx, "/api/v1/configmaps?labelSelector=app.kubernetes.io/name%3Dingress-nginx", &list); err != nil {
			in.NotChecked("", "the ConfigMap of ingress-nginx, which may guard all Ingresses: %v", err)
		}
		for _, m := range list.Items {
			for _, key := range slices.Sorted(maps.Keys(m.Data)) {
				advice, guard := api.Annotations().Lacks(key, m.Data[key])
				f := Finding{Severity: Difference, Code: "NginxSetting", Message: fmt.Sprintf("the ConfigMap %s/%s sets %s, which is not read: %s", m.Namespace, m.Name, key, advice)}
				if guard {
					f.Severity, f.Message = Error, f.Message+"; it may be a guard"
				}
				if advice != "" {
					in.findings = append(in.findings, f)
				}
			}
		}
	}
}
