package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/nats-io/nats.go"

	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

// An address is all that it takes to connect to a NATS server.
type address struct {
	URL         string `json:"url"`
	User        string `json:"user,omitempty"`
	Password    string `json:"password,omitempty"`
	Token       string `json:"token,omitempty"`
	Creds       string `json:"creds,omitempty"`
	NKey        string `json:"nkey,omitempty"`
	TLSCert     string `json:"tlscert,omitempty"`
	TLSKey      string `json:"tlskey,omitempty"`
	TLSCA       string `json:"tlsca,omitempty"`
	Domain      string `json:"js_domain,omitempty"`
	InboxPrefix string `json:"inbox_prefix,omitempty"`
}

// settle checks the address, and makes it usable from any working folder.
func (d *address) settle() (err error) {
	if d.User != "" && d.Password == "" && d.Token == "" { // As the nats CLI reads it.
		d.User, d.Token = "", d.User
	}
	switch {
	case d.Password != "" && d.User == "":
		return errors.New("--password needs --user")
	case d.Token != "" && d.User != "":
		return errors.New("give either --token, or --user with --password")
	case d.Creds != "" && d.NKey != "":
		return errors.New("give either --creds or --nkey")
	case (d.TLSCert == "") != (d.TLSKey == ""):
		return errors.New("--tlscert and --tlskey go together")
	}
	for _, path := range []*string{&d.Creds, &d.NKey, &d.TLSCert, &d.TLSKey, &d.TLSCA} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

func (d address) client(more ...nats.Option) *stream.Client {
	return stream.NewClient(func(ctx context.Context) (*nats.Conn, error) {
		opts, err := d.options()
		if err != nil {
			return nil, step.Fatal(err)
		}
		return stream.Dial(d.URL, append(opts, more...)...)(ctx)
	}, stream.WithDomain(d.Domain))
}

// options returns the settings of a connection. Its errors name the flag and never the value, which may
// be a secret that was given in place of its file.
func (d address) options() ([]nats.Option, error) {
	opts := []nats.Option{nats.UserInfo(d.User, d.Password), nats.Token(d.Token)}
	nkey := func(o *nats.Options) error {
		option, err := nats.NkeyOptionFromSeed(d.NKey)
		if err != nil {
			return err
		}
		return option(o)
	}
	for _, o := range []struct {
		given, fault string
		option       nats.Option
	}{
		{d.Creds, "--creds is not a readable credentials file", nats.UserCredentials(d.Creds)},
		{d.NKey, "--nkey is not a readable file with a user's nkey seed", nkey},
		{d.TLSCert, "--tlscert and --tlskey are not readable PEM files of one key", nats.ClientCert(d.TLSCert, d.TLSKey)},
		{d.TLSCA, "--tlsca is not a readable PEM file of certificates", nats.RootCAs(d.TLSCA)},
		{d.InboxPrefix, "--inbox-prefix is not a subject without wildcards", nats.CustomInboxPrefix(d.InboxPrefix)},
	} {
		if o.given == "" {
			continue
		}
		if trial := nats.GetDefaultOptions(); o.option(&trial) != nil {
			return nil, fmt.Errorf("connect to NATS: %s", o.fault)
		}
		opts = append(opts, o.option)
	}
	return opts, nil
}
