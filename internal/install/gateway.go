package install

const controllerVariable = "ZONEROUTER_GATEWAY_CONTROLLER_NAME"

// setGateway gives a router of another name a class and a controller of its own.
func (p *plan) setGateway() error {
	if !p.Gateway {
		return nil
	}
	restrict(p.objects.find("Role", p.objectName()+"-gateway"), p.Name+"-gateway-ports")
	controller := p.Env[controllerVariable]
	if controller == "" && p.Name != baseName {
		controller = "zonerouter.io/" + p.Name
		p.setVariable(controllerVariable, controller)
	}
	if controller != "" {
		set(p.objects.find("GatewayClass", p.objectName()), controller, "spec", "controllerName")
	}
	p.note("Gateway API needs its CRDs, and lets the account router read every Secret and ConfigMap. On OpenShift the stock router shares that account.")
	return nil
}
