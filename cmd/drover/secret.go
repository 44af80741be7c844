package main

import (
	"log/slog"
	"os"

	"github.com/drover/drover/internal/app"
)

// secretVariable has no flag, because ps shows flags to every user of the host.
const secretVariable = "DROVER_KAFKA_SECRET" //nolint:gosec // A name.

// secretFlags belong to the commands that mask keys.
type secretFlags struct {
	SecretFile string `name:"kafka.secret-file" placeholder:"FILE" help:"File of the secret that keys the digests of masked keys and SQL literals; drovers that share it agree on them ($$${env}). Or put the secret itself in DROVER_KAFKA_SECRET. Default: drover/secret under the state home."`
}

// secret leaves nothing on the disk with givenOnly, as a command that only checks its settings must.
func (f secretFlags) secret(logger *slog.Logger, givenOnly bool) (string, error) {
	given, err := app.GivenSecret(f.SecretFile, os.Getenv(secretVariable))
	if given != "" || err != nil || givenOnly {
		return given, err
	}
	return app.KeptSecret(logger), nil
}
