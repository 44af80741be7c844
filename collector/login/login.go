// Package login reads the passwords and certificates with which drover logs in to a service.
package login

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
)

// Credentials name a user and files. The files are read at each call, so they can be replaced while
// drover runs. A method's service is the first part of the flags that its errors name: redis or kafka.
type Credentials struct {
	User string
	// PasswordFile wins over Password.
	Password, PasswordFile string
	// Any of these turns TLS on. KeyFile defaults to CertFile, which then holds both.
	CAFile, CertFile, KeyFile, ServerName string
}

// ReadPassword returns the password, which may be empty.
func (c Credentials) ReadPassword(service string) (string, error) {
	if c.PasswordFile == "" {
		return c.Password, nil
	}
	return ReadLine("--"+service+".password-file", c.PasswordFile)
}

// ReadLine returns the secret that a flag's file holds as its only line.
func ReadLine(flag, path string) (string, error) {
	text, err := readText(flag, path)
	if err != nil {
		return "", err
	}
	line := strings.Trim(string(text), "\r\n")
	if line == "" || strings.Contains(line, "\n") {
		return "", fmt.Errorf("%s %s must hold one line, and nothing else", flag, path)
	}
	return line, nil
}

// WantsTLS reports whether any TLS setting is given.
func (c Credentials) WantsTLS() bool {
	return cmp.Or(c.CAFile, c.CertFile, c.KeyFile, c.ServerName) != ""
}

// TLS returns a copy of base, which may be nil, with the TLS settings applied.
func (c Credentials) TLS(service string, base *tls.Config) (*tls.Config, error) {
	caFlag, certFlag, keyFlag := "--"+service+".tls-ca-file", "--"+service+".tls-cert-file", "--"+service+".tls-key-file"
	config := cmp.Or(base.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName = cmp.Or(c.ServerName, config.ServerName)
	if c.CAFile != "" {
		certificates, err := readText(caFlag, c.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s %s holds no certificate in PEM format", caFlag, c.CAFile)
		}
	}
	if c.CertFile == "" {
		if c.KeyFile != "" {
			return nil, fmt.Errorf("%s needs %s", keyFlag, certFlag)
		}
		return config, nil
	}
	certificate, err := readText(certFlag, c.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readText(keyFlag, cmp.Or(c.KeyFile, c.CertFile))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a certificate and its key, in PEM format: %w", certFlag, keyFlag, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func readText(flag, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", flag, err)
	}
	return []byte(strings.TrimPrefix(string(text), "\ufeff")), nil
}
