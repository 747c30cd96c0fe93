package server

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
)

// Nothing here listens: the addresses are only judged.
func TestListeningBeyondLoopbackTakesKeysOrAnOutrightSetting(t *testing.T) {
	for _, c := range []struct {
		cfg              Config
		refusal, warning string
	}{
		{cfg: Config{Listen: "127.0.0.1:7433"}},
		{cfg: Config{Listen: "[::1]:7433"}},
		{cfg: Config{Listen: ":7433"}, refusal: "no API keys"},
		{cfg: Config{Listen: "[::]:7433"}, refusal: "no API keys"},
		{cfg: Config{Listen: "0.0.0.0:7433", TLSCertFile: "cert.pem"}, refusal: "no API keys"},
		{cfg: Config{Listen: ":7433", AllowUnauthenticated: true}, warning: "without API keys"},
		{cfg: Config{Listen: ":7433", KeysFile: "keys.yaml"}, warning: "without TLS"},
		{cfg: Config{Listen: ":7433", KeysFile: "keys.yaml", TLSCertFile: "cert.pem"}},
	} {
		var log, refusal strings.Builder
		if _, err := listenAddress(c.cfg, slog.New(slog.NewTextHandler(&log, nil))); err != nil {
			refusal.WriteString(err.Error())
		}
		for _, pair := range [][2]string{{refusal.String(), c.refusal}, {log.String(), c.warning}} {
			if got, want := pair[0], pair[1]; !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s with keys %q: got %q, want %q", c.cfg.Listen, c.cfg.KeysFile, got, want)
			}
		}
	}
}

func TestARenewedCertificateIsPickedUpOnceItIsWhole(t *testing.T) {
	cert, key := testkit.Certificate(t)
	newCert, newKey := testkit.Certificate(t)
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		secure, err := tlsConfig(Config{TLSCertFile: cert, TLSKeyFile: key}, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		served := func() []byte {
			time.Sleep(time.Minute + time.Second)
			pair, err := secure.GetCertificate(nil)
			if err != nil {
				t.Fatal(err)
			}
			return pair.Certificate[0]
		}
		first := served()
		if err := os.Rename(newCert, cert); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(served(), first) || !strings.Contains(log.String(), "stays in use") {
			t.Errorf("a certificate without its key was served, or not logged: %s", &log)
		}
		if err := os.Rename(newKey, key); err != nil {
			t.Fatal(err)
		}
		if bytes.Equal(served(), first) {
			t.Error("the old certificate is still served")
		}
	})
}
