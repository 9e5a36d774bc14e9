package proxies

import (
	"context"
	"os"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

const streamModule = "/usr/lib/nginx/modules/ngx_stream_module.so"

type nginx struct {
	// stream is whether it can relay TCP, and module what to load for that, if anything.
	stream bool
	module string
	mlkem  bool
}

func (p *Proxy) findNginx(ctx context.Context) error {
	output, err := p.describe(ctx, "-V", "apt-get install nginx-light libnginx-mod-stream")
	n := nginx{stream: strings.Contains(output, "--with-stream_ssl_preread_module")}
	if strings.Contains(output, "--with-stream=dynamic") {
		_, err := os.Stat(streamModule)
		n.stream, n.module = n.stream && err == nil, streamModule
	}
	n.mlkem = !oldOpenSSL.MatchString(output)
	p.driver, p.Version = n, linesWith(output, "nginx version", "built with")
	return err
}

func (n nginx) lacks(s site.Site) string {
	if s.QUIC() {
		return noHTTP3
	}
	if s.PostQuantum && !n.mlkem {
		return noMLKEM
	}
	if s.Termination == site.Passthrough && !n.stream {
		return "its stream module (apt-get install libnginx-mod-stream)"
	}
	return ""
}

func (n nginx) configure(s setup) (child.Spec, string, error) {
	config, err := s.write("nginx.conf", n.module)
	return child.Spec{Args: []string{"-p", s.Work, "-c", s.File("nginx.conf")}}, config, err
}
