package app

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/drover/drover/collector/login"
)

const (
	shortestSecret = 16
	secretName     = "secret"
)

// GivenSecret returns the secret in file, or else the one given as text, which may be empty.
func GivenSecret(file, text string) (_ string, err error) {
	if file != "" {
		if text, err = login.ReadLine("--kafka.secret-file", file); err != nil {
			return "", err
		}
	}
	if (file != "" || text != "") && len(text) < shortestSecret {
		return "", errors.New("the secret of --kafka.secret-file or DROVER_KAFKA_SECRET could be guessed; make one with: openssl rand -hex 16")
	}
	return text, nil
}

// KeptSecret returns the secret under the state home, which it makes the first time. Where it
// cannot, the secret is random.
func KeptSecret(logger *slog.Logger) string {
	secret, err := homeSecret()
	if err != nil {
		logger.Info("no secret can be kept, so masked keys get new digests at each start; set XDG_STATE_HOME to a folder "+
			"that drover can write to, or give --kafka.secret-file", "err", err)
		return rand.Text()
	}
	return secret
}

func homeSecret() (string, error) {
	home, err := stateHome()
	if err != nil {
		return "", err
	}
	return keepSecret(filepath.Join(home, "drover", secretName), rand.Text())
}

// folderSecret returns the secret in a folder, if one is named, which begins as a copy of the state home's.
func folderSecret(folder string, logger *slog.Logger) string {
	if folder == "" {
		return KeptSecret(logger)
	}
	path := filepath.Join(folder, secretName)
	if secret, err := readSecret(path); err == nil {
		return secret
	}
	first, err := homeSecret()
	if err != nil {
		first = rand.Text()
	}
	secret, err := keepSecret(path, first)
	if err != nil {
		logger.Warn("the secret cannot be kept beside the history, so masked keys may get new digests at the next start", "err", err)
		return first
	}
	return secret
}

// stateHome returns the folder for what outlasts a run.
func stateHome() (string, error) {
	if fromSystemd := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(fromSystemd) > 0 {
		return fromSystemd[0], nil
	}
	if xdg := os.Getenv("XDG_STATE_HOME"); xdg != "" {
		return xdg, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// keepSecret returns the secret in a file, which it makes with the first if there is none.
func keepSecret(path, first string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createSecret(path, first); err != nil {
			return "", err
		}
	}
	return readSecret(path)
}

func readSecret(path string) (string, error) {
	secret, err := login.ReadLine("the secret", path)
	if err == nil && len(secret) < shortestSecret {
		err = fmt.Errorf("%s is too short for a secret; remove it", path)
	}
	return secret, err
}

// createSecret puts a whole file in place, so that drovers which start together all read the first one's.
func createSecret(path, secret string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "secret.*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = fmt.Fprintln(file, secret)
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(file.Name(), path) // some file systems have no links
}
