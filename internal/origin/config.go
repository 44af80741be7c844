package origin

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"
)

const (
	defaultTimeout  = 3 * time.Second
	defaultMaxBytes = 4 << 20
	defaultRate     = 100
	// largestValue is the longest string that Redis stores.
	largestValue = 512 << 20
	// maxConnections bounds what one rule holds open at its origin.
	maxConnections = 16
	idleTimeout    = time.Minute
)

// Check validates the configuration for a rule with these captures. It reads no variable and no file.
func (c Config) Check(captureNames []string) error {
	switch {
	case (c.HTTP == nil) == (c.SQL == nil):
		return errors.New("an origin needs exactly one of http and sql")
	case c.Timeout < 0 || c.Timeout > 0 && c.Timeout < time.Millisecond:
		return errors.New("the origin's timeout must be 1ms or more")
	case c.MaxBytes < 0 || c.MaxBytes > largestValue:
		return errors.New("the origin's size limit must be between 1 byte and 512 MiB")
	case c.Rate < 0 || math.IsNaN(c.Rate) || math.IsInf(c.Rate, 0):
		return errors.New("the origin's rate must be a positive number of loads a second")
	case c.HTTP != nil:
		return c.HTTP.check(captureNames)
	default:
		return c.SQL.check(captureNames)
	}
}

// readSecret reads a variable or else a file, without the BOM and the line end that editors add.
func readSecret(env, file string) (string, error) {
	if env != "" {
		if secret := strings.TrimSpace(os.Getenv(env)); secret != "" {
			return secret, nil
		}
		return "", fmt.Errorf("the variable %s is empty or not set", env)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	if secret := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff")); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("the file %s is empty", file)
}

// checkSecretSource catches a secret that was put where its name belongs, before an error can repeat it.
func checkSecretSource(env, file string) error {
	if strings.ContainsAny(env, " =:/@$") {
		return errors.New("give the name of a variable, such as SHOP_SECRET, without $, and not its value")
	}
	if strings.Contains(file, "://") || strings.Contains(file, "password=") || strings.Contains(file, "@tcp(") {
		return errors.New("give the path of a file, not its content")
	}
	return nil
}
