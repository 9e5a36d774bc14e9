package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/install"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// variableFlags are the flags of manifests that only set one of the router's variables.
var variableFlags = []struct {
	flag, variable, usage string
	boolean, preset       bool
}{
	{flag: "domain", variable: "ROUTER_DOMAIN", usage: "The `DOMAIN` of the Routes, such as apps.example.com."},
	{flag: "labels", variable: "ROUTE_LABELS", usage: "Serve only the Routes that match this `SELECTOR`."},
	{flag: "namespace-labels", variable: "NAMESPACE_LABELS", usage: "Serve only the namespaces that match this `SELECTOR`."},
	{flag: "http-port", variable: "ROUTER_SERVICE_HTTP_PORT", usage: "The pod's `PORT` for HTTP: 80 on the host network, else 8080."},
	{flag: "https-port", variable: "ROUTER_SERVICE_HTTPS_PORT", usage: "The pod's `PORT` for HTTPS: 443 on the host network, else 8443."},
	{flag: "stats-port", variable: "STATS_PORT", usage: "The pod's `PORT` for probes and metrics, if not 1936."},
	{flag: "proxy-protocol", variable: "ROUTER_USE_PROXY_PROTOCOL", boolean: true, usage: "Require the PROXY protocol, and have the load balancer of --cloud send it."},
	{flag: "single-entry", variable: "ZONEROUTER_SINGLE_ENTRY", boolean: true, usage: "One router takes all the traffic at a time, as behind a virtual IP."},
	{flag: "drain-on-cordon", variable: "ZONEROUTER_DRAIN_ON_CORDON", boolean: true, usage: "Fail readiness while the Node is cordoned. Adds the right to watch Nodes."},
	{flag: "update-status", variable: "ROUTER_UPDATE_STATUS", boolean: true, preset: true, usage: "Write each verdict into the Route's status."},
}

func manifestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print what to apply to run the router in a cluster",
		Long: `manifests prints the objects that run the router in a cluster, and on standard error what to know
before applying them. It does not contact the cluster. Without flags it gives a DaemonSet on the host
network of OpenShift's infra Nodes.`,
		Example: `  zonerouter manifests --image registry.example.com/zonerouter:v1 | oc apply -f -

  # Behind a private load balancer, two routers to a zone
  zonerouter manifests --cloud aws --private --zones us-east-1a,us-east-1b,us-east-1c

  # The equal of the stock router, to run beside it
  oc -n openshift-ingress-operator get ingresscontroller default -o yaml |
    zonerouter manifests --from-ingresscontroller - --update-status=false`,
	}
	var o install.Options
	flags := cmd.Flags()
	choice := func(target *string, name, usage string) {
		flags.StringVar(target, name, "", fmt.Sprintf(usage, strings.Join(install.Choices[name], ", ")))
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(install.Choices[name], cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	}
	source := flags.String("from-ingresscontroller", "", "Start from the IngressController in this `FILE`; - is standard input. Other flags beat it.")
	flags.StringVar(&o.Name, "name", "", "The router's `NAME` in the status of Routes, if not zonerouter. The objects are named after it.")
	flags.StringVar(&o.Image, "image", "", "The `IMAGE` that you pushed with make push.")
	flags.StringVar(&o.DefaultCertificate, "default-certificate", "", "The TLS `SECRET`, in the router's namespace, for hosts without their own.")
	choice(&o.Platform, "platform", "The `KIND` of cluster: %s. The first is the default.")
	choice(&o.Publish, "publish", "The `WAY` that clients come in: %s. The first is the default.")
	choice(&o.Cloud, "cloud", "Put a load balancer of this `CLOUD` in front: %s.")
	private := flags.Bool("private", false, "Keep the load balancer off the Internet.")
	choice(&o.Workload, "workload", "The `KIND` of workload: %s. The default is a Deployment behind a load balancer, else a DaemonSet.")
	replicas := flags.Int32("replicas", 0, "Run `N` routers in a Deployment, instead of two for each zone.")
	flags.StringSliceVar(&o.Zones, "zones", nil, "The cluster's `ZONES`, with commas. Otherwise three are assumed.")
	flags.BoolVar(&o.ServicePerZone, "service-per-zone", false, "Give each of --zones its own Service and routers.")
	choice(&o.Nodes, "nodes", "The `NODES` to run on: %s. The default is infra for a DaemonSet, else any.")
	flags.StringVar(&o.NodeSelector, "node-selector", "", "Run on the Nodes that match this `SELECTOR`.")
	flags.StringArrayVar(&o.Tolerations, "toleration", nil, "Tolerate the taint `KEY[=VALUE][:EFFECT]`. Repeatable.")
	for _, v := range variableFlags {
		if v.boolean {
			flags.Bool(v.flag, v.preset, v.usage)
		} else {
			flags.String(v.flag, "", v.usage)
		}
	}
	assignments := flags.StringArray("env", nil, "Set any of the router's variables, as `NAME=VALUE`; NAME= removes one. Repeatable.")

	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("manifests takes no arguments, but got %q; a file goes after --from-ingresscontroller, and false after an equals sign", args[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if flags.Changed("private") {
			o.Private = private
		}
		if flags.Changed("replicas") {
			o.Replicas = replicas
		}
		o.Env = map[string]string{}
		for _, assignment := range *assignments {
			name, value, ok := strings.Cut(assignment, "=")
			if !ok {
				return fmt.Errorf("--env: %q is not NAME=VALUE", assignment)
			}
			o.Env[name] = value
		}
		flagOf := map[string]string{}
		for _, v := range variableFlags {
			if flags.Changed(v.flag) {
				o.Env[v.variable], flagOf[v.variable] = flags.Lookup(v.flag).Value.String(), "--"+v.flag
			}
		}
		if flags.Changed("from-ingresscontroller") {
			if o, err = convert(*source, cmd.InOrStdin(), o); err != nil {
				return err
			}
		}
		text, notes, err := install.Render(o)
		if err != nil {
			return errors.New(inert(inFlagTerms(err.Error(), flagOf)))
		}
		if _, err := cmd.OutOrStdout().Write(text); err != nil {
			return err
		}
		for _, note := range notes {
			fmt.Fprintln(cmd.ErrOrStderr(), "note:", inert(note))
		}
		return nil
	}
	return cmd
}

var capitals = regexp.MustCompile(`\b[A-Z][A-Z0-9_]+\b`)

// inFlagTerms names each variable that was given as a flag by that flag.
func inFlagTerms(message string, flagOf map[string]string) string {
	return capitals.ReplaceAllStringFunc(message, func(word string) string { return cmp.Or(flagOf[word], word) })
}

func convert(path string, stdin io.Reader, given install.Options) (converted install.Options, err error) {
	var documents []yamldoc.Document
	switch path {
	case "":
		return given, errors.New("--from-ingresscontroller needs a file, or - for standard input")
	case "-":
		var text []byte
		if text, err = io.ReadAll(io.LimitReader(stdin, yamldoc.MaxSize+1)); len(text) > yamldoc.MaxSize {
			err = fmt.Errorf("larger than the limit of %d MiB", yamldoc.MaxSize>>20)
		} else if err == nil {
			documents, err = yamldoc.Split("", text)
		}
		path = "standard input"
	default:
		documents, err = yamldoc.ReadFile(path)
	}
	if err == nil {
		converted, err = install.Convert(documents, given)
	}
	if line := yamldoc.Line(err); line > 0 {
		path = fmt.Sprintf("%s:%d", path, line)
	}
	if err != nil {
		return given, fmt.Errorf("%s: %w", path, err)
	}
	return converted, nil
}
