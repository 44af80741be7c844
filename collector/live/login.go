package live

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Credentials supply what an address leaves out. The files are read for every connection, so they
// can be replaced while drover runs.
type Credentials struct {
	User string
	// PasswordFile wins over Password.
	Password, PasswordFile string
	// Any of these turns TLS on. KeyFile defaults to CertFile, which then holds both.
	CAFile, CertFile, KeyFile, ServerName string
}

// credentialsError is a fault in drover's own files, not in the server.
type credentialsError struct{ error }

func (e credentialsError) Unwrap() error { return e.error }

// Check reports whether the files can be used.
func (c Credentials) Check() error { return c.Login(&redis.Options{}) }

// Login is for Options.Login.
func (c Credentials) Login(server *redis.Options) (err error) {
	server.Username = cmp.Or(server.Username, c.User)
	if server.Password == "" {
		if server.Password, err = c.password(); err != nil {
			return credentialsError{err}
		}
	}
	if server.Network != "unix" && cmp.Or(c.CAFile, c.CertFile, c.KeyFile, c.ServerName) != "" {
		if server.TLSConfig, err = c.tlsConfig(server.TLSConfig); err != nil {
			return credentialsError{err}
		}
	}
	return nil
}

func (c Credentials) password() (string, error) {
	if c.PasswordFile == "" {
		return c.Password, nil
	}
	text, err := os.ReadFile(c.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("cannot read --redis.password-file: %w", err)
	}
	password := strings.Trim(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if password == "" || strings.Contains(password, "\n") {
		return "", fmt.Errorf("--redis.password-file %s must hold one line, the password", c.PasswordFile)
	}
	return password, nil
}

func (c Credentials) tlsConfig(fromURL *tls.Config) (*tls.Config, error) {
	config := cmp.Or(fromURL.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName = cmp.Or(c.ServerName, config.ServerName)
	if c.CAFile != "" {
		certificates, err := readPEM("--redis.tls-ca-file", c.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("--redis.tls-ca-file %s holds no certificate in PEM format", c.CAFile)
		}
	}
	if c.CertFile == "" {
		if c.KeyFile != "" {
			return nil, errors.New("--redis.tls-key-file needs --redis.tls-cert-file")
		}
		return config, nil
	}
	certificate, err := readPEM("--redis.tls-cert-file", c.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("--redis.tls-key-file", cmp.Or(c.KeyFile, c.CertFile))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("--redis.tls-cert-file and --redis.tls-key-file must be a certificate and its key, in PEM format: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func readPEM(flag, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", flag, err)
	}
	return []byte(strings.TrimPrefix(string(text), "\ufeff")), nil
}
