package app

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// CheckOptions say who the router will be in a cluster. The zero value
// describes a router on the pod network, with the account and labels that
// "zonerouter manifests" gives it.
type CheckOptions struct {
	ServiceAccount string
	PodLabels      map[string]string
	HostNetwork    bool
	// Replaces names the stock router to compare with, if not default.
	Replaces string
	// NotChecked lists what the caller could not find out.
	NotChecked []string
}

// Check reads what a router would read, and reports on it. It opens no port and
// writes nothing. The error is for what would keep that router from starting.
func Check(ctx context.Context, config *Config, options CheckOptions) (*audit.Report, error) {
	if err := config.checkStartFiles(); err != nil {
		return nil, err
	}
	s := config.settings
	in := &audit.Input{
		Compile: config.compileConfig(), Admission: admit.Options(s.Admission),
		Replaces:    options.Replaces,
		Name:        s.Cluster.Name,
		SharedHTTP2: !s.HTTP.DisableHTTP2 && !s.HTTP.StockALPN,
		Zoned:       !s.Standalone || s.Zones.Zone != "",
		Now:         time.Now(),
		Router: audit.Identity{
			Namespace:      cmp.Or(s.Cluster.ServiceNamespace, "openshift-ingress"),
			ServiceAccount: cmp.Or(options.ServiceAccount, "router"),
			Labels:         options.PodLabels,
			HostNetwork:    options.HostNetwork,
		},
	}
	in.NoDestinationCA = !s.Standalone && s.TLS.DestinationCA == "" && !s.TLS.SkipDestinationVerify
	for _, what := range options.NotChecked {
		in.NotChecked("", "%s", what)
	}
	if in.Router.Labels == nil {
		in.Router.Labels = map[string]string{"app.kubernetes.io/name": "zonerouter", "app.kubernetes.io/instance": "zonerouter"}
	}
	if source := s.TLS.Default; source.Text != "" || len(source.Files()) > 0 {
		chain, err := source.Load()
		if err != nil {
			return nil, fmt.Errorf("the default certificate: %w", err)
		}
		in.DefaultCertificate = chain
	}

	err := config.readCertificates(ctx, &in.Compile)
	if err != nil {
		in.NotChecked("", "the certificates obtained by ACME: %v", err)
	}
	if in.Events, in.Problems, err = direct.Read(ctx, s.Direct, config.directConfig()); err != nil {
		return nil, err
	}
	in.Problems = append(in.Problems, config.pageProblems()...)
	if s.Standalone {
		err = in.ReadFiles(config.filesConfig())
	} else {
		err = config.readCluster(ctx, in)
	}
	if err != nil {
		return nil, err
	}
	return audit.Run(in), nil
}

// checkStartFiles loads the files without which the router would not start.
func (c *Config) checkStartFiles() error {
	r, err := c.offlineRouter()
	if err != nil {
		return err
	}
	defer r.registry.Close()
	if err := r.loadDestinationCA(); err != nil {
		return fmt.Errorf("the default destination CA: %w", err)
	}
	if config := c.acmeConfig(); c.settings.ACME.On {
		if _, err := config.Roots(); err != nil {
			return err
		}
	}
	if a := c.settings.Admin; a.CertFile != "" {
		if _, err := certs.LoadFiles(a.CertFile, a.KeyFile); err != nil {
			return fmt.Errorf("certificate of the stats port: %w", err)
		}
	}
	return nil
}

// pageProblems are warnings, since the router starts without its error pages.
func (c *Config) pageProblems() (problems []object.Problem) {
	for _, path := range []string{c.settings.HTTP.ErrorFile503, c.settings.HTTP.ErrorFile404} {
		if path == "" {
			continue
		}
		if _, err := readPage(path); err != nil {
			problems = append(problems, object.Problem{Origin: object.Origin{File: path}, Warning: true, Message: "an error page is ignored: " + err.Error()})
		}
	}
	return problems
}

func (c *Config) readCluster(ctx context.Context, in *audit.Input) error {
	client, err := c.kubeClient()
	if err != nil {
		return err
	}
	defer client.Close()
	return in.ReadCluster(ctx, client, c.kubeConfig())
}
