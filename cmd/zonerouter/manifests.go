package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zonerouter/zonerouter/internal/cutover"
	"github.com/zonerouter/zonerouter/internal/install"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// variableFlags are the flags of manifests that only set one of the router's variables.
var variableFlags = []struct {
	flag, variable, usage string
	boolean, preset       bool
	// swap means that it applies under the operator too.
	swap bool
}{
	{flag: "domain", variable: "ROUTER_DOMAIN", usage: "The `DOMAIN` of the Routes, such as apps.example.com."},
	{flag: "labels", variable: "ROUTE_LABELS", usage: "Serve only the Routes that match this `SELECTOR`."},
	{flag: "namespace-labels", variable: "NAMESPACE_LABELS", usage: "Serve only the namespaces that match this `SELECTOR`."},
	{flag: "http-port", variable: "ROUTER_SERVICE_HTTP_PORT", usage: "The pod's `PORT` for HTTP: 80 on the host network, else 8080."},
	{flag: "https-port", variable: "ROUTER_SERVICE_HTTPS_PORT", usage: "The pod's `PORT` for HTTPS: 443 on the host network, else 8443."},
	{flag: "stats-port", variable: "STATS_PORT", usage: "The pod's `PORT` for probes and metrics, if not 1936."},
	{flag: "proxy-protocol", variable: "ROUTER_USE_PROXY_PROTOCOL", boolean: true, usage: "Require the PROXY protocol, and have the load balancer of --cloud send it."},
	{flag: "http3", variable: "ZONEROUTER_HTTP3", boolean: true, usage: "Serve HTTP/3 too, and open the HTTPS port for UDP."},
	{flag: "single-entry", variable: "ZONEROUTER_SINGLE_ENTRY", boolean: true, swap: true, usage: "One router takes all the traffic at a time, as behind a virtual IP."},
	{flag: "drain-on-cordon", variable: "ZONEROUTER_DRAIN_ON_CORDON", boolean: true, usage: "Fail readiness while the Node is cordoned. Adds the right to watch Nodes."},
	{flag: "update-status", variable: "ROUTER_UPDATE_STATUS", boolean: true, preset: true, usage: "Write each verdict into the Route's status."},
}

func manifestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print what to apply to run the router in a cluster",
		Long: `manifests prints the objects that run the router in a cluster, and on standard error what to know
before applying them. Without flags it gives a DaemonSet on the host network of OpenShift's infra Nodes.
It does not contact the cluster, except to choose --admission.`,
		Example: `  zonerouter manifests --image registry.example.com/zonerouter:v1 | oc apply -f -

  # In place of the stock router; "zonerouter switch" applies the same, step by step
  zonerouter manifests --under-operator default --image registry.example.com/zonerouter:v1

  # Behind a private load balancer, two routers to a zone
  zonerouter manifests --cloud aws --private --zones us-east-1a,us-east-1b,us-east-1c

  # In place of ingress-nginx
  zonerouter manifests --platform kubernetes --publish load-balancer --ingress-class nginx --route-crd=false

  # The equal of the stock router, to run beside it
  oc -n openshift-ingress-operator get ingresscontroller default -o yaml |
    zonerouter manifests --from-ingresscontroller - --update-status=false`,
	}
	var o install.Options
	flags := cmd.Flags()
	connect, readOptions := withCluster(cmd), withSwapOptions(cmd, &o)
	flags.StringVar(&o.UnderOperator, "under-operator", "", "Swap the image in the pods of the IngressController `NAME`, instead of running beside it.")
	underOperator := map[string]bool{"help": true}
	flags.VisitAll(func(flag *pflag.Flag) { underOperator[flag.Name] = true })

	source := flags.String("from-ingresscontroller", "", "Start from the IngressController in this `FILE`; - is standard input. Other flags beat it.")
	flags.StringVar(&o.Name, "name", "", "The router's `NAME` in the status of Routes, if not zonerouter. The objects are named after it.")
	flags.StringVar(&o.DefaultCertificate, "default-certificate", "", "The TLS `SECRET`, in the router's namespace, for hosts without their own.")
	addChoice(cmd, &o.Platform, "platform", "The `KIND` of cluster: %s. The first is the default.")
	addChoice(cmd, &o.Publish, "publish", "The `WAY` that clients come in: %s. The first is the default.")
	addChoice(cmd, &o.Cloud, "cloud", "Put a load balancer of this `CLOUD` in front: %s.")
	private := flags.Bool("private", false, "Keep the load balancer off the Internet.")
	addChoice(cmd, &o.Workload, "workload", "The `KIND` of workload: %s. The default is a Deployment behind a load balancer, else a DaemonSet.")
	replicas := flags.Int32("replicas", 0, "Run `N` routers in a Deployment, instead of two for each zone.")
	flags.StringSliceVar(&o.Zones, "zones", nil, "The cluster's `ZONES`, with commas. Otherwise three are assumed.")
	flags.BoolVar(&o.ServicePerZone, "service-per-zone", false, "Give each of --zones its own Service and routers.")
	addChoice(cmd, &o.Nodes, "nodes", "The `NODES` to run on: %s. The default is infra for a DaemonSet, else any.")
	flags.StringVar(&o.NodeSelector, "node-selector", "", "Run on the Nodes that match this `SELECTOR`.")
	flags.StringArrayVar(&o.Tolerations, "toleration", nil, "Tolerate the taint `KEY[=VALUE][:EFFECT]`. Repeatable.")
	flags.StringVar(&o.StateHostPath, "state-host-path", "", "Keep the saved state, private keys included, in this `FOLDER` of the Node, so that it outlasts the pod.")
	flags.BoolVar(&o.Ingress, "ingress", false, "Serve Ingresses too. Adds an IngressClass, and the right to read every Secret.")
	flags.StringSliceVar(&o.IngressClasses, "ingress-class", nil, "Also take over the Ingresses of these `CLASSES`, such as nginx. Implies --ingress.")
	routeCRD := flags.Bool("route-crd", true, "With --platform kubernetes, include the Route CRD.")
	flags.BoolVar(&o.ACME, "acme", false, "Obtain certificates for the objects that ask. Adds the right to write Secrets in the router's namespace.")
	flags.BoolVar(&o.Gateway, "gateway", false, "Serve Gateway API too. Adds a GatewayClass, and the right to read every Secret.")
	addVariableFlags(flags, false)

	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("manifests takes no arguments, but got %q; a file goes after --from-ingresscontroller, and false after an equals sign", args[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		o.NoRouteCRD = !*routeCRD
		if flags.Changed("private") {
			o.Private = private
		}
		if flags.Changed("replicas") {
			o.Replicas = replicas
		}
		flagOf, err := readOptions()
		if err != nil {
			return err
		}
		if flags.Changed("under-operator") {
			if err := prepareSwap(cmd, &o, underOperator, connect); err != nil {
				return err
			}
		} else if flags.Changed("from-ingresscontroller") {
			o, err = fromController(*source, cmd.InOrStdin(), func(documents []yamldoc.Document) (install.Options, error) { return install.Convert(documents, o) })
			if err != nil {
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

func addChoice(cmd *cobra.Command, target *string, name, usage string) {
	cmd.Flags().StringVar(target, name, "", fmt.Sprintf(usage, strings.Join(install.Choices[name], ", ")))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(install.Choices[name], cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

func addVariableFlags(flags *pflag.FlagSet, swap bool) {
	for _, v := range variableFlags {
		switch {
		case v.swap != swap:
		case v.boolean:
			flags.Bool(v.flag, v.preset, v.usage)
		default:
			flags.String(v.flag, "", v.usage)
		}
	}
}

// withSwapOptions gives cmd the flags that an IngressController has no field for.
// The function that it returns completes o, and says which flag gave each variable.
func withSwapOptions(cmd *cobra.Command, o *install.Options) func() (flagOf map[string]string, err error) {
	flags := cmd.Flags()
	flags.StringVar(&o.Image, "image", "", "The `IMAGE` that you pushed with make push.")
	flags.StringVar(&o.CPU, "cpu", "", "The `AMOUNT` of CPU that each router asks for, such as 500m.")
	flags.StringVar(&o.Memory, "memory", "", "The `AMOUNT` of memory that each router asks for, if not 256Mi.")
	flags.StringVar(&o.MemoryLimit, "memory-limit", "", "The `AMOUNT` of memory that each router must keep within.")
	addChoice(cmd, &o.Admission, "admission", "The `WAY` to swap the operator's pods: %s. The default is the first that the cluster has.")
	alerts := flags.Bool("alerts", true, "On OpenShift, include the alerts as a PrometheusRule.")
	assignments := flags.StringArray("env", nil, "Set any of the router's variables, as `NAME=VALUE`; NAME= removes one. Repeatable.")
	addVariableFlags(flags, true)
	return func() (map[string]string, error) {
		o.NoAlerts, o.Env = !*alerts, map[string]string{}
		for _, assignment := range *assignments {
			name, value, ok := strings.Cut(assignment, "=")
			if !ok {
				return nil, fmt.Errorf("--env: %q is not NAME=VALUE", assignment)
			}
			o.Env[name] = value
		}
		flagOf := map[string]string{}
		for _, v := range variableFlags {
			if flags.Changed(v.flag) {
				o.Env[v.variable], flagOf[v.variable] = flags.Lookup(v.flag).Value.String(), "--"+v.flag
			}
		}
		return flagOf, nil
	}
}

// prepareSwap refuses the flags that are not allowed, and chooses the admission.
func prepareSwap(cmd *cobra.Command, o *install.Options, allowed map[string]bool, connect func() (*kube.Client, error)) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !allowed[flag.Name] {
			err = fmt.Errorf("--%s does not go with --under-operator, where the IngressController and the operator decide that", flag.Name)
		}
	})
	if o.UnderOperator == "" {
		err = errors.New("--under-operator needs the name of an IngressController, such as default")
	}
	if err != nil || o.Admission != "" {
		return err
	}
	client, err := connect()
	if err != nil && (cmd.Flags().Changed("kubeconfig") || cmd.Flags().Changed("context")) {
		return err
	} else if err != nil {
		o.Admission = install.Webhook
		fmt.Fprintln(cmd.ErrOrStderr(), "note: There is no usable kubeconfig to ask the cluster with, so this is the webhook, which every version has. See --admission.")
		return nil
	}
	defer client.Close()
	o.Admission, err = cutover.BestAdmission(cmd.Context(), client)
	return err
}

var capitals = regexp.MustCompile(`\b[A-Z][A-Z0-9_]+\b`)

// inFlagTerms names each variable that was given as a flag by that flag.
func inFlagTerms(message string, flagOf map[string]string) string {
	return capitals.ReplaceAllStringFunc(message, func(word string) string { return cmp.Or(flagOf[word], word) })
}

// fromController has read make something of the file of --from-ingresscontroller.
func fromController[T any](path string, stdin io.Reader, read func([]yamldoc.Document) (T, error)) (result T, err error) {
	var documents []yamldoc.Document
	switch path {
	case "":
		return result, errors.New("--from-ingresscontroller needs a file, or - for standard input")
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
		result, err = read(documents)
	}
	if err != nil {
		return result, yamldoc.InFile(path, err)
	}
	return result, nil
}
