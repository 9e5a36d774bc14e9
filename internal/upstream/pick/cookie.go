package pick

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// The stock router's cookie names an endpoint by one of two values: the MD5 of
// its ID, or the XXH64 of the route's default cookie name, the IP and the port.

// maxCookieScan is the number of members up to which a scan beats a map.
const maxCookieScan = 8

// Cookie returns the value that names the endpoint on this route.
func (s *Stats) Cookie(hashed bool) string {
	if hashed {
		return unsafe.String(&s.cookie[0], len(s.cookie))
	}
	return s.server.plainCookie()
}

func (v *server) plainCookie() string { return unsafe.String(&v.cookie[0], len(v.cookie)) }

func (r *Route) newStats(m *Member) *Stats {
	stats := &Stats{server: m.server}
	hex.Encode(stats.cookie[:], binary.BigEndian.AppendUint64(nil, hashedCookie(r.cookieName, m)))
	return stats
}

func hashedCookie(name [md5.Size]byte, m *Member) uint64 {
	input := hex.AppendEncode(make([]byte, 0, 52), name[:])
	input = append(input, m.Spec.Addr.Addr().Unmap().AsSlice()...)
	return xxhash.Sum64(binary.BigEndian.AppendUint32(input, uint32(m.Spec.Addr.Port())))
}

func (g *group) indexCookies() {
	if len(g.members) > maxCookieScan {
		g.byCookie = make(map[string]*Member, len(g.members))
		for i := range g.members {
			g.byCookie[g.members[i].server.plainCookie()] = &g.members[i]
		}
	}
}

// named returns the member that a cookie names, or nil.
func (r *Route) named(s *Snapshot, cookie string) *Member {
	if len(cookie) == len(Stats{}.cookie) && s.hashed != nil {
		return r.namedByHash(s, cookie)
	}
	for _, p := range s.parts {
		g := p.group
		if m := g.byCookie[cookie]; m != nil {
			return m
		}
		for i := 0; i < len(g.members) && g.byCookie == nil; i++ {
			if m := &g.members[i]; m.server.plainCookie() == cookie {
				return m
			}
		}
	}
	return nil
}

func (r *Route) namedByHash(s *Snapshot, cookie string) *Member {
	if strings.Trim(cookie, "0123456789abcdef") != "" {
		return nil
	}
	index := s.hashed.Load()
	if index == nil {
		index = &map[uint64]*Member{}
		for m := range s.Members {
			// Of two services with one pod, the first wins.
			if hash := hashedCookie(r.cookieName, m); (*index)[hash] == nil {
				(*index)[hash] = m
			}
		}
		s.hashed.Store(index)
	}
	hash, _ := strconv.ParseUint(cookie, 16, 64) // its digits have been checked
	return (*index)[hash]
}
