package reach

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Config says where the server is, and how this process hosts tools. Its zero value works with the variables that
// are named below, or with a server on this machine.
type Config struct {
	// Address is host:port, or several joined by commas. grpcs:// in front means TLS.
	// Default: REACH_ADDRESS, else the local server.
	Address string
	// APIKey defaults to REACH_API_KEY. Only a Config with no key and no address gets the local server's admin key.
	APIKey string
	// TLS defaults to the files named by REACH_CA_FILE, REACH_CERT_FILE and REACH_KEY_FILE, if there are any.
	TLS *tls.Config

	Concurrency  int           // Calls that a host runs at once. Default: 64.
	DrainTimeout time.Duration // How long [Client.Serve] waits for running calls when it stops. Default: 30 s.
	Logger       *slog.Logger  // Receives crashes and lost connections. Default: [slog.Default].

	addresses []string
}

var (
	addressPattern = regexp.MustCompile(`^(?:(grpcs?|https?)://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?$`)
	keyPattern     = regexp.MustCompile(`^[!-~]+$`)
)

func (c *Config) complete() error {
	if c.Concurrency < 0 {
		return errors.New("the Concurrency must not be negative")
	}
	c.Concurrency = cmp.Or(c.Concurrency, 64)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 30*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	variable, keyIsSet := os.LookupEnv("REACH_API_KEY")
	c.Address = cmp.Or(c.Address, os.Getenv("REACH_ADDRESS"))
	c.APIKey = cmp.Or(c.APIKey, variable)
	caFile := os.Getenv("REACH_CA_FILE")
	if c.Address == "" {
		local, err := findLocalServer()
		if err != nil {
			return err
		}
		c.Address, caFile = local.Address, cmp.Or(caFile, local.CAFile)
		if c.APIKey == "" && !keyIsSet { // A variable that was left empty must not turn into the admin's key.
			c.APIKey = local.adminKey
		}
	}
	if c.APIKey = strings.TrimSpace(c.APIKey); c.APIKey == "" {
		return fmt.Errorf("no API key for %s; set Config.APIKey or REACH_API_KEY", c.Address)
	} else if !keyPattern.MatchString(c.APIKey) {
		return errors.New("the API key has characters that no key has; copy it again")
	}

	secure := false
	for address := range strings.SplitSeq(strings.Trim(c.Address, ", "), ",") {
		parts := addressPattern.FindStringSubmatch(strings.TrimSpace(address))
		if parts == nil {
			return fmt.Errorf("the address %q is not host:port or grpcs://host:port", address)
		}
		scheme, host, port := parts[1], parts[2], parts[3]
		if _, err := strconv.ParseUint(cmp.Or(port, "0"), 10, 16); err != nil {
			return fmt.Errorf("the address %q has a port above 65535", address)
		}
		if port == "" && scheme == "https" {
			port = "443"
		}
		c.addresses = append(c.addresses, host+":"+cmp.Or(port, "7420"))
		secure = secure || scheme == "grpcs" || scheme == "https"
	}
	certFile, keyFile := os.Getenv("REACH_CERT_FILE"), os.Getenv("REACH_KEY_FILE")
	var err error
	if c.TLS == nil && (secure || caFile+certFile+keyFile != "") {
		c.TLS, err = loadTLS(caFile, certFile, keyFile)
	}
	return err
}

type localServer struct {
	Address string `json:"address"`
	CAFile  string `json:"ca_file"`

	adminKey string
}

func findLocalServer() (localServer, error) {
	home, _ := os.UserHomeDir()
	folder := cmp.Or(os.Getenv("REACH_DATA_DIR"), filepath.Join(home, ".agent-reach"))
	var local localServer
	text, err := os.ReadFile(filepath.Join(folder, "server.json"))
	if err != nil || json.Unmarshal(text, &local) != nil {
		return local, fmt.Errorf("no local server is running (looked in %s); start one with `reach serve`, "+
			"or set REACH_ADDRESS and REACH_API_KEY", folder)
	}
	key, _ := os.ReadFile(filepath.Join(folder, "admin.key")) // Without it, the missing key is reported.
	local.adminKey = string(key)
	return local, nil
}

func loadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{}
	if caFile != "" {
		text, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
	}
	if certFile+keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("REACH_CERT_FILE and REACH_KEY_FILE: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
