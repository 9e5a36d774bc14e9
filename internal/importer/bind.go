package importer

import (
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
)

// bind is one address of a frontend.
type bind struct {
	line                     line
	address                  routespec.ListenAddress
	ssl, acceptProxy, v6only bool
	// guarded means that the line has a guard that cannot be carried over.
	guarded      bool
	certificates []string
}

// maxPorts limits a range of ports, each of which becomes a listener.
const maxPorts = 100

// bindArguments are the options that take a value.
var bindArguments = set(`crt crt-list alpn npn verify ca-file ca-verify-file crl-file ciphers ciphersuites curves ecdhe interface namespace
	name id backlog maxconn mss nice process thread shards proto ssl-min-ver ssl-max-ver tcp-ut tls-ticket-keys mode user group uid gid
	ca-ignore-err crt-ignore-err ca-sign-file sigalgs client-sigalgs default-crt accept-netscaler-cip`)

var needlessBindOptions = set("alpn npn name id backlog process thread shards v4v6 tfo defer-accept")

func (im *importer) readBind(p *proxy, l line) {
	b := bind{line: l}
	for i := 2; i < len(l.words); i++ {
		option, value := l.word(i), ""
		if bindArguments[option] {
			i++
			value = l.word(i)
		}
		switch {
		case option == "ssl":
			b.ssl = true
		case option == "accept-proxy":
			b.acceptProxy = true
		case option == "v6only":
			b.v6only = true
		case option == "crt":
			b.certificates = append(b.certificates, value)
		case option == "crt-list":
			im.readCertificateList(&b, value)
		case option == "verify" && value != "none" && value != "optional":
			b.guarded = true
			im.skipGuard(l, "clients' certificates are required on all ports or on none; see clientAuth")
		case option == "interface" || option == "namespace":
			b.guarded = true
			im.skipGuard(l, "a listener cannot be kept to one %s; give it an address", option)
		case !needlessBindOptions[option] && !oldVersions[option] && value != "none":
			im.skip(l, "%s is left out", option)
		}
	}
	for text := range strings.SplitSeq(l.word(1), ",") {
		ip, first, last, ok := parseBindAddress(text)
		if !ok {
			im.skip(l, "%.60q is not opened; a listener has an IP address and a TCP port, and a range at most %d", text, maxPorts)
			continue
		}
		for port := first; port <= last; port++ {
			b.address = routespec.ListenAddress{IP: ip, Port: uint16(port)}
			p.binds = append(p.binds, new(b))
		}
	}
}

// splitAddress parts a host from its port as HAProxy does, at the last colon.
func splitAddress(text string) (host, port string) {
	for _, family := range []string{"ipv4@", "ipv6@", "tcp@", "tcp4@", "tcp6@"} {
		text = strings.TrimPrefix(text, family)
	}
	if i := strings.LastIndexByte(text, ':'); i >= 0 && !strings.HasSuffix(text, "]") {
		text, port = text[:i], text[i+1:]
	}
	return strings.Trim(text, "[]"), port
}

func parseBindAddress(text string) (ip netip.Addr, first, last int, ok bool) {
	host, ports := splitAddress(text)
	switch {
	case host == "localhost":
		host = "127.0.0.1"
	case (host == "" || host == "*") && strings.Contains(text, "6@"):
		host = "::"
	case host == "" || host == "*":
		host = "0.0.0.0"
	}
	ip, err := netip.ParseAddr(host)
	from, to, isRange := strings.Cut(ports, "-")
	if !isRange {
		to = from
	}
	first, _ = strconv.Atoi(from) // zero is refused below
	last, _ = strconv.Atoi(to)
	return ip, first, last, err == nil && ip.Zone() == "" && first > 0 && first <= last && last <= 65535 && last-first < maxPorts
}

// joinFamilies turns a bind to every IPv6 address into one for both families, where HAProxy serves both.
func joinFamilies(binds []*bind) []*bind {
	for _, b := range slices.Clone(binds) {
		if b.address.IP != netip.IPv6Unspecified() {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(binds), func(o *bind) bool {
			return o.address == routespec.ListenAddress{IP: netip.IPv4Unspecified(), Port: b.address.Port} &&
				o.ssl == b.ssl && o.acceptProxy == b.acceptProxy && o.guarded == b.guarded
		})
		if !b.v6only || len(others) < len(binds) {
			b.address.IP, binds = netip.Addr{}, others
		}
	}
	return binds
}

func (im *importer) readCertificateList(b *bind, name string) {
	entries, err := im.readList(name)
	if err != nil {
		b.guarded = true
		im.skipGuard(b.line, "the list may ask for clients' certificates, and %v", err)
	}
	for _, entry := range entries {
		words := strings.Fields(entry)
		if b.certificates = append(b.certificates, words[0]); slices.Contains(words, "required") || slices.Contains(words, "required]") {
			b.guarded = true
			im.skipGuard(b.line, "its list requires clients' certificates; see clientAuth")
		} else if len(words) > 1 {
			im.skip(b.line, "the options and names in its list are left out, and a certificate serves the names that it holds")
		}
	}
}

// companions are the endings of the files that lie beside a certificate.
var companions = set(".key .ocsp .issuer .sctl")

// addCertificates lists a bind's certificates. The very first also serves unknown names.
func (im *importer) addCertificates(b *bind) {
	for _, name := range b.certificates {
		paths := []string{im.absolute(im.crtBase, name)}
		if files, err := fs.ReadDir(im.Root, inRoot(paths[0])); err == nil {
			for _, file := range files {
				if !file.IsDir() && file.Name()[0] != '.' && !companions[filepath.Ext(file.Name())] {
					paths = append(paths, filepath.Join(paths[0], file.Name()))
				}
			}
			paths = paths[1:]
		} else if _, err := fs.Stat(im.Root, inRoot(paths[0])); err != nil {
			im.skip(b.line, "%s is not here, and is taken for one file with a certificate and its key", paths[0])
		}
		for _, path := range paths {
			im.addCertificate(path)
		}
	}
}

func (im *importer) addCertificate(path string) {
	all := im.spec.Certificates
	if slices.ContainsFunc(all, func(c routespec.Certificate) bool { return c.Certificate.File == path }) {
		return
	}
	c := routespec.Certificate{Certificate: pemFile(path), Name: uniqueName(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), func(name string) bool {
		return slices.ContainsFunc(all, func(c routespec.Certificate) bool { return c.Name == name })
	})}
	if _, err := fs.Stat(im.Root, inRoot(path+".key")); err == nil {
		c.Key = pemFile(path + ".key")
	} else if len(all) == 0 {
		im.settings["defaultCertificatePath"] = path
	}
	im.spec.Certificates = append(im.spec.Certificates, c)
}

func pemFile(path string) routespec.PEM { return routespec.PEM{Value: secret.Value{File: path}} }
