package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/cutover"
	"github.com/zonerouter/zonerouter/internal/install"
	"github.com/zonerouter/zonerouter/internal/install/swap"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// checkFile audits the shard of the IngressController in a file.
func checkFile(ctx context.Context, path string, stdin io.Reader, args []string, options app.CheckOptions) (*audit.Report, error) {
	shard, err := fromController(path, stdin, install.ReadShard)
	if err != nil {
		return nil, err
	}
	return checkShard(ctx, shard, args, os.Environ(), options)
}

// check audits each IngressController that the settings may mean, by its own
// settings. If there is none, they describe a router of their own.
func check(ctx context.Context, args []string, options app.CheckOptions) (*audit.Report, error) {
	shards, err := meantShards(ctx, args)
	if apierrors.IsForbidden(err) {
		options.NotChecked = append(options.NotChecked, "the settings of the IngressControllers, as you may not list them; give one with --from-ingresscontroller")
	} else if err != nil {
		return nil, err
	}
	if len(shards) == 0 {
		return checkRouter(ctx, args, os.Environ(), options)
	}
	var merged audit.Report
	for _, shard := range shards {
		report, err := checkShard(ctx, shard, args, os.Environ(), options)
		if err != nil {
			return nil, fmt.Errorf("the IngressController %s: %w", shard.Name, err)
		}
		merged.AddShard(shard.Name, report)
	}
	return &merged, nil
}

func meantShards(ctx context.Context, args []string) ([]install.Shard, error) {
	s, err := settings.Load(args, os.Environ())
	if err != nil || s.Standalone {
		return nil, err
	}
	unset, err := settings.Load(nil, nil)
	if err != nil {
		return nil, err
	}
	if s.Selectors != unset.Selectors {
		return nil, nil
	}
	client, err := kube.Connect(s.Cluster.Kubeconfig, &s.Cluster.Overrides)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	shards, err := clusterShards(ctx, client)
	return slices.DeleteFunc(shards, func(shard install.Shard) bool {
		return s.Cluster.Name != unset.Cluster.Name && s.Cluster.Name != shard.Name || s.Admission.Domain != "" && s.Admission.Domain != shard.Domain
	}), err
}

// clusterShards returns none for a cluster that is not OpenShift.
func clusterShards(ctx context.Context, client *kube.Client) (shards []install.Shard, err error) {
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := client.Get(ctx, cutover.ControllersPath, &list); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("cannot list the IngressControllers of the cluster at %s: %w", client.Host(), err)
	}
	for _, item := range list.Items {
		documents, err := yamldoc.Split("item.json", item)
		if err != nil {
			return nil, err
		}
		shard, err := install.ReadShard(documents)
		if err != nil {
			return nil, fmt.Errorf("the IngressController %s: %w", shard.Name, err)
		}
		shards = append(shards, shard)
	}
	return shards, nil
}

// checkShard lays flags and variables over an IngressController's settings.
func checkShard(ctx context.Context, shard install.Shard, args, env []string, options app.CheckOptions) (*audit.Report, error) {
	options.Replaces, options.HostNetwork = shard.Name, options.HostNetwork || shard.HostNetwork
	if options.PodLabels == nil {
		options.PodLabels = map[string]string{swap.ControllerLabel: shard.Name}
	}
	return checkRouter(ctx, args, slices.Concat(shard.Env, env), options)
}

// ownProcess is for a command that may configure several routers.
var ownProcess sync.Once

func checkRouter(ctx context.Context, args, env []string, options app.CheckOptions) (*audit.Report, error) {
	config, err := app.Configure(args, env)
	if err != nil {
		return nil, err
	}
	ownProcess.Do(config.OwnProcess)
	return app.Check(ctx, config, options)
}
