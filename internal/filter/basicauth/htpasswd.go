package basicauth

import (
	"crypto/sha1"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/GehirnInc/crypt"
	_ "github.com/GehirnInc/crypt/apr1_crypt" // Each of these registers its kind of hash.
	_ "github.com/GehirnInc/crypt/md5_crypt"
	_ "github.com/GehirnInc/crypt/sha256_crypt"
	_ "github.com/GehirnInc/crypt/sha512_crypt"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxCost and maxRounds keep one check under about a second.
const maxCost, maxRounds = 14, 1_000_000

var (
	bcryptHash = regexp.MustCompile(`^\$2[aby]\$(\d\d)\$[./A-Za-z0-9]{53}$`)
	cryptHash  = regexp.MustCompile(`^(?:\$(?:apr1|1)|\$[56](?:\$rounds=(\d{1,9}))?)\$[^$\s]{1,16}\$[./A-Za-z0-9]{22,86}$`)
	sha1Hash   = regexp.MustCompile(`^\{SHA\}[+/A-Za-z0-9]{27}=$`)
)

// Users holds the hash of each user's password.
type Users map[string]string

// ParseUsers reads an htpasswd file. Its errors quote none of it.
func ParseUsers(text string) (Users, error) {
	decoded, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	users := Users{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(decoded), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		user, rest, found := strings.Cut(line, ":")
		hash, _, _ := strings.Cut(rest, ":") // a comment may follow
		user, hash = strings.TrimSpace(user), strings.TrimSpace(hash)
		switch err := checkHash(hash); {
		case !found || user == "":
			return nil, fmt.Errorf("line %d is not USER:HASH", i+1)
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		case users[user] == "": // as in Apache and nginx, a user's first line counts
			users[user] = hash
		}
	}
	if len(users) == 0 {
		return nil, errors.New("it holds no user")
	}
	return users, nil
}

func checkHash(hash string) error {
	m, most := bcryptHash.FindStringSubmatch(hash), maxCost
	if m == nil {
		m, most = cryptHash.FindStringSubmatch(hash), maxRounds
	}
	if m == nil && !sha1Hash.MatchString(hash) {
		return errors.New("the hash is not bcrypt, apr1 or SHA; make one with htpasswd -B")
	}
	if m != nil {
		if work, _ := strconv.Atoi(m[1]); work > most {
			return fmt.Errorf("the hash's cost is %d, and may be %d", work, most)
		}
	}
	return nil
}

// matches takes a hash that checkHash has passed.
func matches(hash, password string) bool {
	if digest, ok := strings.CutPrefix(hash, "{SHA}"); ok {
		sum := sha1.Sum([]byte(password))
		return subtle.ConstantTimeCompare([]byte(digest), []byte(base64.StdEncoding.EncodeToString(sum[:]))) == 1
	}
	if strings.HasPrefix(hash, "$2") {
		return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
	}
	return crypt.NewFromHash(hash).Verify(hash, []byte(password)) == nil
}
