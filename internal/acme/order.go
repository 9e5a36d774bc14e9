package acme

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/zonerouter/zonerouter/internal/pause"
)

// spreadTime lets the other routers hear of a challenge that this one has.
const spreadTime = 2 * time.Second

// order takes the record's order, or else a new one, from wherever it stands to its certificate.
func (j *job) order(ctx context.Context) (chain, key string, err error) {
	account, err := j.ca.account(ctx, j.subject.Tenant)
	if err != nil {
		return "", "", err
	}
	client, order := j.ca.client, protocol.Order{Location: j.record().Order.URL}
	if order.Location == "" {
		order, err = j.place(ctx, account)
	} else {
		order, err = client.GetOrder(ctx, account, order)
	}
	for rested := false; err == nil && order.Status != protocol.StatusValid; rested = true {
		switch order.Status {
		case protocol.StatusPending:
			err = j.validate(ctx, account, order)
		case protocol.StatusReady:
			order, err = j.finalize(ctx, account, order)
		case protocol.StatusProcessing:
		default:
			return "", "", finished(j.whyInvalid(ctx, account, order))
		}
		if err == nil && order.Status != protocol.StatusValid {
			if rested {
				pause.For(ctx, pollPause)
			}
			order, err = client.GetOrder(ctx, account, order)
		}
	}
	if err != nil {
		return "", "", err
	}
	chains, err := client.GetCertificateChain(ctx, account, order.Certificate)
	if err != nil {
		return "", "", err
	}
	return string(chains[0].ChainPEM), j.record().Order.Key, nil
}

// place makes a new order, and saves it with its key.
func (j *job) place(ctx context.Context, account protocol.Account) (protocol.Order, error) {
	wish := protocol.Order{Identifiers: []protocol.Identifier{identifier(j.subject.Host)}}
	// An order that names what it replaces is free of most limits.
	if leaf, err := leafOf(j.record().Chain); err == nil && !j.record().Window[0].IsZero() {
		wish.Replaces, _ = protocol.ARIUniqueIdentifier(leaf)
	}
	order, err := j.ca.client.NewOrder(ctx, account, wish)
	if problem, refused := errors.AsType[protocol.Problem](err); refused && wish.Replaces != "" && problem.Type != protocol.ProblemTypeRateLimited {
		wish.Replaces = ""
		order, err = j.ca.client.NewOrder(ctx, account, wish)
	}
	if err != nil {
		return order, err
	}
	key, err := newKey()
	if err != nil {
		return order, err
	}
	return order, j.save(ctx, func(r *Record) { r.Order = Order{URL: order.Location, Key: key} })
}

// challengeAfter returns the type to try once that one has failed.
func (j *job) challengeAfter(failed string) string {
	all := j.cfg.Challenges
	return all[(slices.Index(all, failed)+1)%len(all)]
}

func (j *job) validate(ctx context.Context, account protocol.Account, order protocol.Order) error {
	for _, url := range order.Authorizations {
		authorization, err := j.ca.client.GetAuthorization(ctx, account, url)
		if err != nil {
			return err
		}
		if authorization.Status == protocol.StatusPending {
			if err := j.answer(ctx, account, authorization.Challenges); err != nil {
				return err
			}
		}
		if authorization, err = j.ca.client.PollAuthorization(ctx, account, authorization); err != nil {
			if authorization.Status != protocol.StatusPending {
				err = finished(err)
			}
			return err
		}
	}
	return nil
}

// answer has all routers answer one of the challenges, and then tells the CA.
func (j *job) answer(ctx context.Context, account protocol.Account, offered []protocol.Challenge) error {
	at := -1
	for _, kind := range append([]string{j.record().Challenge}, j.cfg.Challenges...) {
		if at < 0 && slices.Contains(j.cfg.Challenges, kind) {
			at = slices.IndexFunc(offered, func(c protocol.Challenge) bool { return c.Type == kind })
		}
	}
	if at < 0 {
		return finished(fmt.Errorf("the CA offers none of the challenges %s", strings.Join(j.cfg.Challenges, ", ")))
	}
	challenge := offered[at]
	err := j.save(ctx, func(r *Record) {
		r.Challenge, r.Order.Token, r.Order.Answer = challenge.Type, challenge.Token, challenge.KeyAuthorization
	})
	if err != nil || challenge.Status != protocol.StatusPending {
		return err
	}
	for j.page(j.name).Record.Order.Token != challenge.Token {
		if !pause.For(ctx, planPause) {
			return errors.New("the router has not heard back of the challenge that it saved")
		}
	}
	if !j.cfg.Standalone {
		pause.For(ctx, spreadTime)
	}
	_, err = j.ca.client.InitiateChallenge(ctx, account, challenge)
	return err
}

func (j *job) finalize(ctx context.Context, account protocol.Account, order protocol.Order) (protocol.Order, error) {
	key, err := parseKey(j.record().Order.Key)
	if err != nil {
		return order, finished(err)
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{j.subject.Host}}, key)
	if err != nil {
		return order, err
	}
	order, err = j.ca.client.FinalizeOrder(ctx, account, order, request)
	if order.Status == protocol.StatusInvalid {
		err = nil // The caller finds out why.
	}
	return order, err
}

// whyInvalid finds the cause of an order's end, which another router may have been there to see.
func (j *job) whyInvalid(ctx context.Context, account protocol.Account, order protocol.Order) error {
	if order.Error != nil {
		return *order.Error
	}
	for _, url := range order.Authorizations {
		authorization, _ := j.ca.client.GetAuthorization(ctx, account, url) // Without it the cause is vaguer.
		for _, challenge := range authorization.Challenges {
			if challenge.Error != nil {
				return *challenge.Error
			}
		}
	}
	return fmt.Errorf("the order is %s", cmp.Or(order.Status, "unreadable"))
}
