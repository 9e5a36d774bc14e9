package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Explain reads what a router would read, and traces a request through it. It
// opens no port and reaches no pod, so it takes every pod to be healthy.
func Explain(ctx context.Context, config *Config, request explain.Query) (*explain.Report, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	events, problems, source, err := config.readObjects(ctx)
	if err != nil {
		return nil, err
	}
	compiling := config.compileConfig()
	unread := config.readCertificates(ctx, &compiling)
	compiler := compile.New(compiling)
	compiler.Apply(events...)
	changes, _ := compiler.Flush()

	r, err := config.offlineRouter()
	if err != nil {
		return nil, err
	}
	defer r.registry.Close()
	defer r.proxy.Shutdown(ctx)
	r.loadErrorPages()
	if err := r.proxy.Apply(changes); err != nil && !errors.Is(err, errors.ErrUnsupported) { // No port is opened.
		return nil, err
	}
	view := r.view(compiler)
	view.Offline, view.Problems = true, func() []object.Problem { return problems }
	report, err := explain.Explain(view, request)
	if err != nil {
		return nil, err
	}
	report.Source = source
	if unread != nil {
		report.Notes = append(report.Notes, "The certificates obtained by ACME could not be read: "+unread.Error())
	}
	if i := slices.IndexFunc(problems, func(p object.Problem) bool { return !p.Warning }); i >= 0 && report.Findings == nil {
		report.Notes = append(report.Notes, fmt.Sprintf("Not all could be read, as \"zonerouter check\" will show. %s: %s", problems[i].Origin, problems[i].Message))
	}
	return report, nil
}
