package install

import (
	"fmt"
	"maps"
	"strings"
)

const awsAnnotation = "service.beta.kubernetes.io/aws-load-balancer-"

// sendProxy is the annotation that makes each load balancer send the PROXY protocol.
var sendProxy = map[string]struct{ key, value string }{
	aws:        {awsAnnotation + "target-group-attributes", "preserve_client_ip.enabled=false,proxy_protocol_v2.enabled=true"},
	awsClassic: {awsAnnotation + "proxy-protocol", "*"},
	ibm:        {"service.kubernetes.io/ibm-load-balancer-cloud-provider-enable-features", "proxy-protocol"},
}

// setService describes the load balancer. It sends the PROXY protocol exactly
// when the router expects it.
func (p *plan) setService() error {
	if p.Publish != loadBalancer {
		return nil
	}
	service := p.objects.find("Service", p.objectName())
	annotations := map[string]string{}
	// Every annotation has its cloud's name in it.
	cloud, _, _ := strings.Cut(p.Cloud, "-")
	for key, value := range service.GetAnnotations() {
		if strings.Contains(key, cloud) {
			annotations[key] = value
		}
	}
	switch a, known := sendProxy[p.Cloud]; {
	case known && p.proxy:
		annotations[a.key] = a.value
	case known:
		delete(annotations, a.key)
	case p.proxy && p.Cloud != "":
		return fmt.Errorf("%s is on, but the load balancer of --cloud %s does not send the PROXY protocol", proxyVariable, p.Cloud)
	}
	if maps.Copy(annotations, p.serviceAnnotations); len(annotations) == 0 {
		annotations = nil
	}
	service.SetAnnotations(annotations)
	if len(p.sourceRanges) > 0 {
		set(service, p.sourceRanges, "spec", "loadBalancerSourceRanges")
	}
	return nil
}
