//go:build linux

package main

import (
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
)

// Any string in a case may use these. Unknown names are left alone.
//
//	$host $HOST $domain $ns     the case's own host (www.$domain), domain and namespace
//	$client                     the default client address
//	$http_port $https_port      where the router listens
//	$stats_basic $stats_token   credentials for the stats port
//	$plain_token                a valid token that grants nothing
//	$pod $cookie $held          set by earlier checks
//	$ip(POD)                    a pod's address
//	$cert(NAME) $key(NAME)      PEM
//	$der(NAME) $sha1(NAME) $serial(NAME)
//	$ca(NAME)                   PEM of a certificate authority
//	$md5(TEXT)                  in hex
//	$fill(N)                    N letters, always the same ones
var (
	variablePattern = regexp.MustCompile(`\$[A-Za-z_]+`)
	callPattern     = regexp.MustCompile(`\$([a-z0-9]+)\(([^()]*)\)`)
)

func (s *scene) expandString(text string) string {
	text = variablePattern.ReplaceAllStringFunc(text, func(name string) string {
		if value, ok := s.vars[name[1:]]; ok {
			return value
		}
		return name
	})
	for range 2 { // calls nest one deep
		text = callPattern.ReplaceAllStringFunc(text, s.call)
	}
	return text
}

func (s *scene) call(text string) string {
	match := callPattern.FindStringSubmatch(text)
	switch arg := match[2]; match[1] {
	case "ip":
		return s.podAddress(arg)
	case "cert":
		return s.cert(arg).certPEM
	case "key":
		return s.cert(arg).keyPEM
	case "der":
		return base64.StdEncoding.EncodeToString(s.cert(arg).leaf.Raw)
	case "sha1":
		return fmt.Sprintf("%X", sha1.Sum(s.cert(arg).leaf.Raw))
	case "serial":
		return fmt.Sprintf("%X", s.cert(arg).leaf.SerialNumber.Bytes())
	case "ca":
		return authority(arg).certPEM
	case "md5":
		return fmt.Sprintf("%x", md5.Sum([]byte(arg)))
	case "fill":
		letters := make([]byte, must(strconv.Atoi(arg)))
		random := rand.NewPCG(1, 2)
		for i := range letters {
			letters[i] = 'a' + byte(random.Uint64()%26)
		}
		return string(letters)
	}
	return text
}

// expand returns a copy of value with every string in it expanded.
func expand[T any](s *scene, value T) T {
	var walk func(any) any
	walk = func(node any) any {
		switch node := node.(type) {
		case string:
			return s.expandString(node)
		case []any:
			for i := range node {
				node[i] = walk(node[i])
			}
		case map[string]any:
			copied := map[string]any{}
			for key, item := range node {
				copied[s.expandString(key)] = walk(item)
			}
			return copied
		}
		return node
	}
	return convert[T](walk(convert[any](value)))
}

func convert[T any](value any) (converted T) {
	must(0, json.Unmarshal(must(json.Marshal(value)), &converted))
	return converted
}

// must is for errors that only a mistake in the runner or in a case can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
