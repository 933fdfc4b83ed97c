package reach

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for address, want := range map[string]string{
		"reach.invalid":                  "[reach.invalid:7420] false",
		" a.invalid:1 , b.invalid:2,":    "[a.invalid:1 b.invalid:2] false",
		"grpcs://[::1]:9":                "[[::1]:9] true",
		"https://reach.invalid/":         "[reach.invalid:443] true",
		"reach.invalid:70000":            "port above 65535",
		"https://reach.invalid/some/url": "is not host:port",
	} {
		config := Config{Address: address}
		err := config.complete()
		if got := fmt.Sprint(config.addresses, config.TLS != nil, err); !strings.Contains(got, want) {
			t.Errorf("%q gave %s", address, got)
		}
	}
}

func TestTheAdminKeyGoesOnlyToTheLocalServer(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("REACH_DATA_DIR", folder)
	t.Setenv("REACH_ADDRESS", "")
	t.Setenv("REACH_API_KEY", "")
	refused := func(config Config, want string) {
		t.Helper()
		if err := config.complete(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("wanted %q, got %v", want, err)
		}
	}
	refused(Config{}, "no local server")
	os.WriteFile(filepath.Join(folder, "server.json"), []byte(`{"address": "127.0.0.1:1", "ca_file": null}`), 0o600)
	os.WriteFile(filepath.Join(folder, "admin.key"), []byte("admin\n"), 0o600)
	refused(Config{}, "no API key")
	os.Unsetenv("REACH_API_KEY")
	refused(Config{Address: "other.invalid"}, "no API key")
	refused(Config{APIKey: "密钥"}, "characters")

	var local Config
	if err := local.complete(); err != nil || local.APIKey != "admin" {
		t.Errorf("the local server gave %q, %v", local.APIKey, err)
	}
}
