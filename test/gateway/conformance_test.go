package gateway

import (
	"os"
	"slices"
	"strings"
	"testing"

	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

// TestConformance runs the upstream suite for all the features that the router's
// GatewayClass claims. GATEWAY_TEST names one test to run, and GATEWAY_REPORT is a
// file for the suite's report.
func TestConformance(t *testing.T) {
	testkit.InNamespace(t, func() {
		const gatewayAddresses = "10.245.0.0/16"
		testkit.Must(t, ip(0, "route add local "+gatewayAddresses+" dev lo"))
		server := startCluster(t, "experimental") // which has retries
		startNode(t, server)
		startRouter(t, server, "--gateway-addresses", gatewayAddresses)
		class := await(t, server, "/apis/gateway.networking.k8s.io/v1/gatewayclasses/"+className, func(c *v1.GatewayClass) bool { return c.Status.SupportedFeatures != nil })
		profiles := []suite.ConformanceProfile{
			suite.GatewayHTTPConformanceProfile, suite.GatewayGRPCConformanceProfile, suite.GatewayTLSConformanceProfile, suite.GatewayTCPConformanceProfile,
		}
		// The suite would quietly skip the tests of a feature that is not claimed.
		for _, profile := range profiles {
			for feature := range profile.CoreFeatures.Union(profile.ExtendedFeatures) {
				if !slices.Contains(class.Status.SupportedFeatures, v1.SupportedFeature{Name: v1.FeatureName(feature)}) {
					t.Errorf("the GatewayClass does not list %s, of the profile %s", feature, profile.Name)
				}
			}
		}

		testkit.Must(t, os.Setenv("KUBECONFIG", server.Kubeconfig(apiserver.Admin))) // t.Setenv would forbid parallel tests
		options := conformance.DefaultOptions(t)
		options.GatewayClassName, options.RunTest, options.ReportOutputPath = className, os.Getenv("GATEWAY_TEST"), os.Getenv("GATEWAY_REPORT")
		options.CleanupBaseResources = false // they go with the API server
		for _, profile := range profiles {
			options.ConformanceProfiles = append(options.ConformanceProfiles, profile.Name)
		}
		options.UsableNetworkAddresses = []v1.GatewaySpecAddress{{Type: new(v1.IPAddressType), Value: "10.245.255.1"}}
		options.UnusableNetworkAddresses = []v1.GatewaySpecAddress{{Type: new(v1.IPAddressType), Value: "192.0.2.1"}}
		const home = "https://github.com/zonerouter/zonerouter"
		options.Implementation = confv1.Implementation{
			Organization: "zonerouter", Project: "zonerouter", URL: home, Contact: []string{home + "/issues"},
			Version: strings.Fields(output(t, testkit.Command(t, "version")))[1],
		}
		conformance.RunConformanceWithOptions(t, options)
	})
}

func get[T any](t *testing.T, server *apiserver.Server, path string) *T {
	t.Helper()
	found := new(T)
	testkit.Must(t, server.Get(path, found))
	return found
}
