package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// portFlags say which packets are Redis's, in a file or on an interface.
type portFlags struct {
	Ports ports `name:"capture.port" placeholder:"PORT" help:"Port that Redis has in captured packets. Repeat it, or use commas, for several. Default: 6379 or, on an interface, those of --redis.addr."`
}

// needInterface keeps a forgotten interface from turning into MONITOR on the default address.
func (f portFlags) needInterface(name string) error {
	if len(f.Ports.numbers) > 0 && name == "" {
		return errors.New("--capture.port needs --capture.interface, such as eth0, lo or any")
	}
	return nil
}

type interfaceFlags struct {
	Interface string `name:"capture.interface" placeholder:"NAME" help:"Read packets from this network interface, such as eth0, lo or any, in place of MONITOR. Needs Linux and CAP_NET_RAW."`
}

// ports gathers every list that the flag is given.
type ports struct{ numbers []uint16 }

func (p *ports) UnmarshalText(text []byte) error {
	for word := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		n, err := strconv.ParseUint(word, 10, 16)
		if err != nil || n == 0 {
			return fmt.Errorf("%q is no port; write numbers from 1 to 65535, such as 6379 or 7000,7001", word)
		}
		if !slices.Contains(p.numbers, uint16(n)) {
			p.numbers = append(p.numbers, uint16(n))
		}
	}
	return nil
}
