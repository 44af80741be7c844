package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const hidden = "xxxxx"

var passwordOption = regexp.MustCompile(`(?i)((?:password|passwd|pwd)=)[^&\s"]+`)

// withoutPasswords takes the credentials in args out of a message. An address in the wrong place is
// quoted back by the flag parser or the file system, and may be too malformed to parse.
func withoutPasswords(message string, args []string) string {
	var secrets []string
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			_, arg, _ = strings.Cut(arg, "=")
		}
		at := strings.LastIndexByte(arg, '@')
		if at < 0 || !strings.Contains(arg[:at], ":") {
			continue
		}
		secret := arg[:at+1]
		if _, rest, ok := strings.Cut(secret, "://"); ok {
			secret = rest
		}
		quoted := strconv.Quote(secret)
		secrets = append(secrets, secret, quoted[1:len(quoted)-1])
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // one may end another
	for _, secret := range secrets {
		if secret != "@" {
			message = strings.ReplaceAll(message, secret, hidden+"@")
		}
	}
	return passwordOption.ReplaceAllString(message, "${1}"+hidden)
}
