package importer

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/GehirnInc/crypt/sha512_crypt"

	"github.com/zonerouter/zonerouter/internal/filter/basicauth"
	"github.com/zonerouter/zonerouter/tls/profile"
)

type section struct {
	head line
	body []line
}

var sectionNames = set(`global defaults frontend backend listen userlist peers resolvers mailers program
	http-errors ring log-forward log-profile cache fcgi-app crt-store traces acme`)

func (im *importer) readSections(lines []line) error {
	var sections []section
	for _, l := range lines {
		switch keyword := l.word(0); {
		case sectionNames[keyword]:
			sections = append(sections, section{head: l})
		case strings.HasPrefix(keyword, "."):
			return &Error{l.number, "conditional blocks are not read; keep only the lines that apply"}
		case strings.HasPrefix(keyword, "{{") || strings.HasPrefix(keyword, "{%") || strings.HasPrefix(keyword, "<%"):
			return &Error{l.number, "this is a template; import the file that is made from it"}
		case sections == nil:
			return &Error{l.number, fmt.Sprintf("expected a section such as global or frontend, not %.40q", keyword)}
		default:
			last := &sections[len(sections)-1]
			last.body = append(last.body, l)
		}
	}
	for _, s := range sections {
		switch s.head.word(0) {
		case "global":
			for _, l := range s.body {
				im.readGlobal(l)
			}
		case "userlist":
			im.readUsers(s)
		}
	}
	var latest []line
	named := map[string][]line{}
	for _, s := range sections {
		kind, inherited := s.head.word(0), latest
		if kind == "defaults" {
			inherited = nil
		}
		if i := slices.Index(s.head.words, "from"); i > 0 && i == len(s.head.words)-2 {
			var found bool
			if inherited, found = named[s.head.word(i+1)]; !found {
				return &Error{s.head.number, fmt.Sprintf("there is no defaults section %.40q above", s.head.word(i+1))}
			}
			s.head.words = s.head.words[:i]
		}
		if im.steps += len(inherited) * stepsPerLine; im.steps > maxSteps {
			return errTooLarge
		}
		switch kind {
		case "global", "userlist":
		case "defaults":
			latest = slices.Concat(inherited, s.body)
			named[s.head.word(1)] = latest
		case "frontend", "backend", "listen":
			if err := im.readProxy(s.head, slices.Concat(inherited, s.body)); err != nil {
				return err
			}
		default:
			im.skip(s.head, "the router has nothing like this section, which is left out whole")
		}
	}
	return nil
}

var needlessGlobals = set(`daemon master-worker user group uid gid chroot pidfile nbproc nbthread cpu-map ulimit-n
	node description quiet debug spread-checks log-tag log-send-hostname ssl-dh-param-file`)

func (im *importer) readGlobal(l line) {
	switch keyword := l.word(0); {
	case needlessGlobals[keyword] || strings.HasPrefix(keyword, "tune."):
		im.needless[l.number] = true
	case keyword == "crt-base":
		im.crtBase = l.word(1)
	case keyword == "ca-base":
		im.caBase = l.word(1)
	case keyword == "ssl-server-verify":
		im.skipVerify = l.word(1) == "none"
	case keyword == "maxconn" && isNumber(l.word(1), 1, 1<<30):
		im.settings["connectionLimit"] = l.word(1)
	case keyword == "ssl-default-bind-ciphers":
		if _, err := profile.Parse(profile.Config{Ciphers: l.word(1)}); err != nil {
			im.skip(l, "the router has none of these ciphers; see tlsCiphers")
		} else {
			im.settings["tlsCiphers"] = l.word(1)
		}
	case keyword == "ssl-default-bind-options":
		for i := 1; i < len(l.words); i++ {
			switch option := l.word(i); {
			case option == "ssl-min-ver" && (l.word(i+1) == "TLSv1.2" || l.word(i+1) == "TLSv1.3"):
				i++
				im.settings["tlsMinVersion"] = l.word(i)
			case option == "no-tlsv12" || option == "force-tlsv13":
				im.settings["tlsMinVersion"] = "TLSv1.3"
			case !oldVersions[option]:
				im.skip(l, "%s is left out", option)
			}
		}
	case keyword == "log":
		im.skip(l, "see accessLog and syslogAddress")
	case keyword == "stats":
		im.skip(l, "there is no runtime socket; see zonerouter status and zonerouter drain")
	default:
		im.skip(l, noEquivalent)
	}
}

const noEquivalent = "it has no equivalent"

// oldVersions turn off what the router does not offer anyway.
var oldVersions = set("no-sslv3 no-tlsv10 no-tlsv11")

func isNumber(text string, least, most int) bool {
	n, err := strconv.Atoi(text)
	return err == nil && n >= least && n <= most && text == strconv.Itoa(n)
}

func (im *importer) readUsers(s section) {
	for _, l := range s.body {
		if l.word(0) != "user" {
			im.skip(l, "the router knows no groups")
			continue
		}
		var hash string
		for i := 2; i+1 < len(l.words); i += 2 {
			switch l.word(i) {
			case "password":
				hash = l.word(i + 1)
			case "insecure-password":
				// The salt follows from the names, so that two imports give the same file.
				salt := sha256.Sum256([]byte(s.head.word(1) + ":" + l.word(1)))
				hash, _ = sha512_crypt.New().Generate([]byte(l.word(i+1)), fmt.Appendf(nil, "$6$%x", salt[:8])) // the salt is well formed
			}
		}
		entry := l.word(1) + ":" + hash + "\n"
		if users, err := basicauth.ParseUsers(entry); err != nil || len(users) != 1 || users[l.word(1)] != hash {
			im.skip(l, "this user cannot log in, since the hash is not bcrypt, MD5, SHA-256 or SHA-512")
			continue
		}
		im.users[s.head.word(1)] += entry
	}
}
