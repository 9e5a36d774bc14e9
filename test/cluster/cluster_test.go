package cluster

import (
	"strings"
	"sync"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

// TestCluster shares one API server among the stories, as it takes seconds to
// start. They mostly wait, so they all run at once, whatever -parallel says.
func TestCluster(t *testing.T) {
	api := apiserver.Start(t, func(o *apiserver.Options) { o.Bare = true })
	t.Run("NoRouteAPI", func(t *testing.T) { noRouteAPI(newStory(t, api, "bare")) })
	if err := api.InstallRoutes(); err != nil {
		t.Fatal(err)
	}

	var running sync.WaitGroup
	for name, tell := range map[string]func(*story){
		"Lifecycle":             lifecycle,
		"EndpointsObjects":      endpointsObjects,
		"ManyPages":             manyPages,
		"UndecodableRoute":      undecodableRoute,
		"Shards":                shards,
		"Projects":              projects,
		"ExternalCertificate":   externalCertificate,
		"SecretComesLate":       secretComesLate,
		"SecretRightRevoked":    secretRightRevoked,
		"Snapshot":              snapshot,
		"Locality":              locality,
		"Cordon":                cordon,
		"Reviews":               reviews,
		"MissingRights":         missingRights,
		"BadCredentials":        badCredentials,
		"StatusKeepsTheRest":    statusKeepsTheRest,
		"StatusFollowsVerdicts": statusFollowsVerdicts,
		"StatusWithoutTheRight": statusWithoutTheRight,
		"TwoReplicas":           twoReplicas,
		"ReplicasDisagree":      replicasDisagree,
		"BesideStockReplicas":   besideStockReplicas,
		"Clear":                 clearStatus,
		"ClearBesideARouter":    clearBesideARouter,
		"StatusWithdrawn":       statusWithdrawn,
		"StatusSwept":           statusSwept,
		"Bare404":               bare404,
		"SilentNetwork":         silentNetwork,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { tell(newStory(t, api, strings.ToLower(name))) }) })
	}
	running.Wait()

	t.Run("Outage", func(t *testing.T) { outage(newStory(t, api, "outage")) })
}
