package nginx

import (
	"maps"
	"slices"
	"strings"
)

// Honoured are the annotations that have their effect, without [Prefix].
var Honoured = strings.Fields(`
	server-alias from-to-www-redirect ssl-passthrough use-regex rewrite-target x-forwarded-prefix app-root
	ssl-redirect force-ssl-redirect preserve-trailing-slash
	permanent-redirect permanent-redirect-code temporal-redirect temporal-redirect-code
	allowlist-source-range whitelist-source-range denylist-source-range satisfy
	proxy-body-size limit-rps limit-rpm limit-burst-multiplier limit-connections limit-allowlist limit-whitelist
	auth-type auth-secret auth-secret-type auth-realm
	auth-url auth-method auth-signin auth-signin-redirect-param auth-response-headers auth-request-redirect
	auth-proxy-set-headers auth-cache-key auth-cache-duration auth-snippet
	auth-tls-secret auth-tls-verify-client auth-tls-verify-depth auth-tls-error-page auth-tls-match-cn
	auth-tls-pass-certificate-to-upstream
	enable-cors cors-allow-origin cors-allow-methods cors-allow-headers cors-expose-headers cors-allow-credentials cors-max-age
	upstream-vhost custom-headers proxy-cookie-domain proxy-cookie-path proxy-redirect-from proxy-redirect-to
	configuration-snippet server-snippet
	backend-protocol proxy-ssl-secret proxy-ssl-verify proxy-ssl-name proxy-ssl-server-name
	proxy-read-timeout proxy-send-timeout proxy-next-upstream proxy-next-upstream-tries
	load-balance upstream-hash-by default-backend mirror-target
	affinity session-cookie-name session-cookie-path session-cookie-domain session-cookie-samesite
	session-cookie-secure session-cookie-expires session-cookie-max-age
	canary canary-weight canary-weight-total canary-by-header canary-by-header-value canary-by-header-pattern canary-by-cookie`)

// quiet tune what the router does not have, or ask for what it always does.
var quiet = strings.Fields(`
	proxy-buffer-size proxy-buffering proxy-buffers-number proxy-busy-buffers-size proxy-max-temp-file-size
	proxy-request-buffering client-body-buffer-size proxy-http-version connection-proxy-header
	proxy-connect-timeout proxy-next-upstream-timeout service-upstream
	enable-rewrite-log enable-access-log http2-push-preload ssl-prefer-server-ciphers
	auth-keepalive auth-keepalive-requests auth-keepalive-timeout auth-keepalive-share-vars auth-always-set-cookie
	affinity-mode affinity-canary-behavior session-cookie-change-on-failure session-cookie-conditional-samesite-none session-cookie-hash
	proxy-ssl-verify-depth proxy-ssl-ciphers proxy-ssl-protocols disable-proxy-intercept-errors
	modsecurity-transaction-id opentelemetry-operation-name opentelemetry-trust-incoming-span
	upstream-hash-by-subset upstream-hash-by-subset-size fastcgi-index fastcgi-params-configmap relative-redirects`)

// closing are guards that the router does not have.
var closing = []string{"enable-modsecurity", "enable-owasp-core-rules", "modsecurity-snippet", "stream-snippet", "enable-global-auth"}

// lacking says what happens instead of the other annotations that are not honoured.
var lacking = map[string]string{
	"custom-http-errors":    "a pod's errors reach the client as they are",
	"limit-rate":            "responses are not slowed down",
	"limit-rate-after":      "responses are not slowed down",
	"ssl-ciphers":           "the router's ciphers hold for all hosts",
	"use-port-in-redirects": "a redirect to HTTPS names no port",
	"mirror-host":           "a copy has the request's own host",
	"mirror-request-body":   "a copy has the request's body",
	"enable-opentelemetry":  "tracing is not set for each Ingress",
	"enable-opentracing":    "tracing is not set for each Ingress",
}

// Known are all the annotations, without [Prefix].
var Known = slices.Concat(Honoured, quiet, closing, slices.Sorted(maps.Keys(lacking)))
