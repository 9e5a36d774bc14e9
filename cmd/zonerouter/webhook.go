package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/install/swap"
)

// webhookLinger keeps the webhook answering until its Service has dropped it.
const webhookLinger = 5 * time.Second

func webhookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "webhook",
		Short:  "Serve the admission webhook of manifests --under-operator",
		Args:   cobra.NoArgs,
		Hidden: true,
	}
	address := cmd.Flags().String("listen", ":9443", "The `ADDRESS` to serve HTTPS on.")
	folder := cmd.Flags().String("certificate-dir", "", "The `FOLDER` of tls.crt and tls.key.")
	text := cmd.Flags().String("swap", "", "What to put in the pods, as `JSON`.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var s swap.Swap
		if err := json.Unmarshal([]byte(*text), &s); err != nil || s.Controller == "" || s.Image == "" {
			return errors.New("--swap is not what manifests --under-operator gives")
		}
		// The service CA renews the files, and handshakes are rare.
		certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(filepath.Join(*folder, "tls.crt"), filepath.Join(*folder, "tls.key"))
			return &pair, err
		}
		if _, err := certificate(nil); err != nil {
			return fmt.Errorf("--certificate-dir: %w", err)
		}
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		mux.Handle("POST /", &s)
		mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
		const timeout = 10 * time.Second
		server := &http.Server{Handler: mux, ReadTimeout: timeout, WriteTimeout: timeout, TLSConfig: &tls.Config{GetCertificate: certificate}}

		stopping, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		context.AfterFunc(stopping, func() {
			time.Sleep(webhookLinger)
			server.Close()
		})
		fmt.Fprintf(cmd.ErrOrStderr(), "swapping the pods of %s for %s, on %s\n", s.Controller, s.Image, listener.Addr())
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return cmd
}
