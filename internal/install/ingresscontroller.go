package install

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// ingressController declares exactly the fields that a conversion deals with.
// Any other is then reported as not carried over, also one from a newer
// OpenShift, where the full type would let it vanish.
type ingressController struct {
	Metadata struct {
		Name        string            `json:"name"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec   controllerSpec `json:"spec"`
	Status struct {
		Domain            string     `json:"domain"`
		AvailableReplicas int32      `json:"availableReplicas"`
		TLSProfile        tlsProfile `json:"tlsProfile"`
	} `json:"status"`
}

type controllerSpec struct {
	Domain             string                `json:"domain"`
	Replicas           *int32                `json:"replicas"`
	Publishing         publishing            `json:"endpointPublishingStrategy"`
	DefaultCertificate reference             `json:"defaultCertificate"`
	ErrorPages         reference             `json:"httpErrorCodePages"`
	NamespaceSelector  *metav1.LabelSelector `json:"namespaceSelector"`
	RouteSelector      *metav1.LabelSelector `json:"routeSelector"`
	NodePlacement      struct {
		NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
		Tolerations  []corev1.Toleration   `json:"tolerations"`
	} `json:"nodePlacement"`
	TLSSecurityProfile struct {
		Type         string     `json:"type"`
		Old          struct{}   `json:"old"`
		Intermediate struct{}   `json:"intermediate"`
		Modern       struct{}   `json:"modern"`
		Custom       tlsProfile `json:"custom"`
	} `json:"tlsSecurityProfile"`
	ClientTLS struct {
		Policy   string    `json:"clientCertificatePolicy"`
		CA       reference `json:"clientCA"`
		Subjects []string  `json:"allowedSubjectPatterns"`
	} `json:"clientTLS"`
	RouteAdmission struct {
		NamespaceOwnership string `json:"namespaceOwnership"`
		WildcardPolicy     string `json:"wildcardPolicy"`
	} `json:"routeAdmission"`
	Logging struct {
		Access *accessLogging `json:"access"`
	} `json:"logging"`
	HTTPHeaders struct {
		ForwardedHeaderPolicy string `json:"forwardedHeaderPolicy"`
		UniqueID              struct {
			Name   string `json:"name"`
			Format string `json:"format"`
		} `json:"uniqueId"`
		CaseAdjustments []string                  `json:"headerNameCaseAdjustments"`
		Actions         byDirection[headerAction] `json:"actions"`
	} `json:"httpHeaders"`
	HTTPCompression struct {
		MimeTypes []string `json:"mimeTypes"`
	} `json:"httpCompression"`
	EmptyRequests   string `json:"httpEmptyRequestsPolicy"`
	IdleConnections string `json:"idleConnectionTerminationPolicy"`
	ClosedClients   string `json:"closedClientConnectionPolicy"`
	Tuning          tuning `json:"tuningOptions"`
	Overrides       struct {
		LoadBalancingAlgorithm string `json:"loadBalancingAlgorithm"`
		DynamicConfigManager   string `json:"dynamicConfigManager"`
		MutualTLSHeaderFilter  string `json:"mutualTLSHeaderFilter"`
	} `json:"unsupportedConfigOverrides"`
}

type reference struct {
	Name string `json:"name"`
}

type byDirection[T any] struct {
	Request  []T `json:"request"`
	Response []T `json:"response"`
}

type tlsProfile struct {
	Ciphers    []string `json:"ciphers"`
	Groups     []string `json:"groups"`
	MinVersion string   `json:"minTLSVersion"`
}

type headerAction struct {
	Name   string `json:"name"`
	Action struct {
		Type string `json:"type"`
		Set  struct {
			Value string `json:"value"`
		} `json:"set"`
	} `json:"action"`
}

type tuning struct {
	BufferBytes             int             `json:"headerBufferBytes"`
	MaxRewriteBytes         int             `json:"headerBufferMaxRewriteBytes"`
	MaxConnections          int             `json:"maxConnections"`
	ThreadCount             int             `json:"threadCount"`
	ConfigurationManagement string          `json:"configurationManagement"`
	ConnectTimeout          metav1.Duration `json:"connectTimeout"`
	ClientTimeout           metav1.Duration `json:"clientTimeout"`
	ClientFinTimeout        metav1.Duration `json:"clientFinTimeout"`
	ServerTimeout           metav1.Duration `json:"serverTimeout"`
	ServerFinTimeout        metav1.Duration `json:"serverFinTimeout"`
	TunnelTimeout           metav1.Duration `json:"tunnelTimeout"`
	KeepAliveTimeout        metav1.Duration `json:"httpKeepAliveTimeout"`
	InspectDelay            metav1.Duration `json:"tlsInspectDelay"`
	HealthCheckInterval     metav1.Duration `json:"healthCheckInterval"`
	ReloadInterval          metav1.Duration `json:"reloadInterval"`
}

type accessLogging struct {
	Destination struct {
		Type   string `json:"type"`
		Syslog struct {
			Address   string `json:"address"`
			Port      int    `json:"port"`
			Facility  string `json:"facility"`
			MaxLength int    `json:"maxLength"`
		} `json:"syslog"`
		Container struct {
			MaxLength int `json:"maxLength"`
		} `json:"container"`
	} `json:"destination"`
	Format  string                      `json:"httpLogFormat"`
	Headers byDirection[capturedHeader] `json:"httpCaptureHeaders"`
	Cookies []struct {
		MatchType  string `json:"matchType"`
		Name       string `json:"name"`
		NamePrefix string `json:"namePrefix"`
		MaxLength  int    `json:"maxLength"`
	} `json:"httpCaptureCookies"`
	EmptyRequests string `json:"logEmptyRequests"`
}

type capturedHeader struct {
	Name      string `json:"name"`
	MaxLength int    `json:"maxLength"`
}

// publishing holds no pointers, so that the status can be read over the spec.
type publishing struct {
	Type        string `json:"type"`
	HostNetwork struct {
		Protocol  string `json:"protocol"`
		HTTPPort  int    `json:"httpPort"`
		HTTPSPort int    `json:"httpsPort"`
		StatsPort int    `json:"statsPort"`
	} `json:"hostNetwork"`
	NodePort     protocol `json:"nodePort"`
	Private      protocol `json:"private"`
	LoadBalancer struct {
		Scope               string   `json:"scope"`
		SourceRanges        []string `json:"allowedSourceRanges"`
		DNSManagementPolicy string   `json:"dnsManagementPolicy"`
		Provider            provider `json:"providerParameters"`
	} `json:"loadBalancer"`
}

type protocol struct {
	Protocol string `json:"protocol"`
}

type provider struct {
	Type string `json:"type"`
	AWS  struct {
		Type    string `json:"type"`
		Classic struct {
			IdleTimeout metav1.Duration `json:"connectionIdleTimeout"`
			Subnets     subnets         `json:"subnets"`
		} `json:"classicLoadBalancer"`
		Network struct {
			Protocol       string   `json:"protocol"`
			Subnets        subnets  `json:"subnets"`
			EIPAllocations []string `json:"eipAllocations"`
		} `json:"networkLoadBalancer"`
	} `json:"aws"`
	GCP struct {
		ClientAccess string `json:"clientAccess"`
	} `json:"gcp"`
	IBM       protocol `json:"ibm"`
	OpenStack struct {
		FloatingIP string `json:"floatingIP"`
	} `json:"openstack"`
}

type subnets struct {
	IDs   []string `json:"ids"`
	Names []string `json:"names"`
}

// readController returns the one IngressController among the documents, with
// the publishing in force in its spec, and the fields that it does not know.
func readController(documents []yamldoc.Document) (ic ingressController, unknown []*yamldoc.Error, err error) {
	var found []*yamldoc.Node
	for _, document := range documents {
		root, err := document.Parse()
		if err != nil {
			return ic, nil, err
		}
		if items := yamldoc.Get(root, "items"); items != nil && strings.HasSuffix(yamldoc.Text(root, "kind"), "List") {
			found = append(found, items.Content...)
		} else if !yamldoc.IsNull(root) {
			found = append(found, root)
		}
	}
	const hint = "give the output of: oc -n openshift-ingress-operator get ingresscontroller NAME -o yaml"
	if len(found) != 1 {
		return ic, nil, fmt.Errorf("holds %d objects, not one IngressController; %s", len(found), hint)
	}
	root := found[0]
	if kind := yamldoc.Text(root, "kind"); kind != "IngressController" {
		return ic, nil, fmt.Errorf("is no IngressController (its kind is %.60q); %s", kind, hint)
	}
	all, err := yamldoc.Decode(root, "", &ic)
	for _, e := range all {
		// A misindented field of the spec ends up at the top.
		if strings.HasPrefix(e.Field, "spec.") || !strings.Contains(e.Field, ".") && e.Field != "apiVersion" && e.Field != "kind" {
			unknown = append(unknown, e)
		}
	}
	more, statusErr := yamldoc.Decode(yamldoc.Get(root, "status", "endpointPublishingStrategy"), "status.endpointPublishingStrategy", &ic.Spec.Publishing)
	if err = cmp.Or(err, statusErr); err == nil && ic.Metadata.Name == "" {
		err = errors.New("metadata.name is missing")
	}
	return ic, append(unknown, more...), err
}
