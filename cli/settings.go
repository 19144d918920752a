package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/batchd/batchd/internal/duration"
)

// settings are the flags that several commands share.
type settings struct {
	data, namespace, listen string
	server                  address
	state, logLevel         choice
	sync                    syncInterval
	json                    bool
	http, httpToken         string

	grace         period
	maxPartitions count

	// listenGiven keeps commands from dialling the default port, where any other server may be.
	listenGiven bool
}

// natsVariable is the annotation that names a flag's variable in the nats CLI.
const natsVariable = "nats-variable"

func (s *settings) addFlags(root *cobra.Command) {
	s.state = choice{"local", []string{"local", "nats"}}
	s.logLevel = choice{"", []string{"debug", "info", "warn", "error"}}
	flags := root.PersistentFlags()
	flags.StringVar(&s.data, "data", "./batchd-data", "the data `folder`: run history, checkpoints and embedded streams")
	flags.StringVar(&s.namespace, "namespace", "batchd", "the `prefix` of the control subjects")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:4222", "the `address` of the embedded server under serve")
	flags.StringVar(&s.http, "http", "127.0.0.1:8420", "the `address` of the web page, metrics and health checks under serve, or off")
	flags.StringVar(&s.httpToken, "http-token", "", "the `token` that the web page and its API ask for")
	flags.Var(&s.sync, "sync", "when the embedded server syncs its writes: always, or an interval such as 1s")
	flags.Var(&s.state, "state", "where runs and checkpoints are kept: in the data folder, or shared in NATS")
	flags.Var(&s.logLevel, "log-level", "the least that is logged (default info under serve, else warn)")
	flags.BoolVar(&s.json, "json", false, "print results as JSON")
	for _, f := range []struct {
		to                    *string
		name, variable, usage string
	}{
		{&s.server.URL, "nats", "NATS_URL", "the `URL` of a NATS server, in place of the embedded one"},
		{&s.server.User, "user", "NATS_USER", "the NATS user's `name`"},
		{&s.server.Password, "password", "NATS_PASSWORD", "the NATS user's `password`"},
		{&s.server.Token, "token", "NATS_TOKEN", "a NATS `token`"},
		{&s.server.Creds, "creds", "NATS_CREDS", "a NATS credentials `file`"},
		{&s.server.NKey, "nkey", "NATS_NKEY", "an nkey seed `file`"},
		{&s.server.TLSCert, "tlscert", "NATS_CERT", "the client's TLS certificate `file`"},
		{&s.server.TLSKey, "tlskey", "NATS_KEY", "the client's TLS key `file`"},
		{&s.server.TLSCA, "tlsca", "NATS_CA", "the `file` of certificate authorities to trust"},
		{&s.server.Domain, "js-domain", "", "the JetStream `domain`"},
		{&s.server.InboxPrefix, "inbox-prefix", "", "the `prefix` of reply subjects, in place of _INBOX"},
	} {
		flags.StringVar(f.to, f.name, "", f.usage)
		if flag := flags.Lookup(f.name); f.variable != "" {
			flag.Usage += " (also " + f.variable + ")"
			flag.Annotations = map[string][]string{natsVariable: {f.variable}}
		}
	}
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagDirname("data")
	_ = root.RegisterFlagCompletionFunc("state", oneOf(s.state.among...))
	_ = root.RegisterFlagCompletionFunc("log-level", oneOf(s.logLevel.among...))
}

// addRunnerFlags is for the commands that may run jobs themselves.
func (s *settings) addRunnerFlags(cmd *cobra.Command) {
	s.grace = period{20 * time.Second, "20s"}
	cmd.Flags().Var(&s.grace, "grace", "how long the chunk in hand may take after a stop or a signal")
	cmd.Flags().Var(&s.maxPartitions, "max-partitions", "the most partitions that run at once here (default 16 of each step, and all that follow a stream)")
}

// read fills in the flags that were not given from the environment, and checks them against each other.
// Variables never become defaults, which the help would show.
func (s *settings) read(flags *pflag.FlagSet, getenv func(string) string) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		own := "BATCHD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		for _, name := range append([]string{own}, f.Annotations[natsVariable]...) {
			if value := getenv(name); value != "" && !f.Changed {
				if err := flags.Set(f.Name, value); err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", name, err))
				}
			}
		}
	})
	s.listenGiven = flags.Changed("listen")
	switch {
	case len(errs) > 0:
		return errors.Join(errs...)
	case s.data == "":
		return errors.New("--data is empty: name a folder")
	case !namespacePattern.MatchString(s.namespace):
		return fmt.Errorf("--namespace %q must be letters, digits, _ and -, in parts joined by dots", s.namespace)
	case s.shared() && s.server.URL == "":
		return errors.New("--state nats needs a server that all instances reach: give its URL with --nats")
	}
	return s.server.settle()
}

var namespacePattern = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

func (s *settings) shared() bool { return s.state.value == "nats" }

// listener is the address of the embedded server of a service with these settings.
func (s *settings) listener() address {
	return address{URL: localURL(s.listen), Token: s.server.Token, User: s.server.User, Password: s.server.Password}
}

// bucket is the name of the key-value bucket of --state nats.
func (s *settings) bucket() string { return strings.ReplaceAll(s.namespace, ".", "--") + "-state" }

// conceal is the last guard for secrets that a library or a server repeats in an error.
func (s *settings) conceal(text string) string {
	const shortest = 6 // Striking out a shorter one garbles the words around it, and so gives it away.
	for _, secret := range []string{s.server.Password, s.server.Token, s.httpToken} {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// A choice is a flag that takes one of a few words.
type choice struct {
	value string
	among []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.among, "|") }

func (c *choice) Set(text string) error {
	if !slices.Contains(c.among, text) {
		return fmt.Errorf("write one of %s", strings.Join(c.among, ", "))
	}
	c.value = text
	return nil
}

// A period is a flag for a length of time above zero, which may be in days.
type period struct {
	value time.Duration
	text  string
}

func (p *period) String() string { return p.text }
func (p *period) Type() string   { return "duration" }

func (p *period) Set(text string) error {
	value, err := duration.Parse(text)
	if err == nil && value <= 0 {
		err = errors.New("it must be above zero")
	}
	*p = period{value, text}
	return err
}

// A syncInterval is a period, or "always" for none.
type syncInterval struct{ period }

func (s *syncInterval) String() string { return cmp.Or(s.text, "always") }

func (s *syncInterval) Set(text string) error {
	if s.period = (period{}); text != "always" && s.period.Set(text) != nil {
		return errors.New("write always, or an interval such as 1s")
	}
	return nil
}

// A count is a flag for a number from 1.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }
func (c *count) Type() string   { return "N" }

func (c *count) Set(text string) error {
	n, err := strconv.Atoi(text)
	if *c = count(n); err != nil || n < 1 {
		return errors.New("write a whole number from 1")
	}
	return nil
}
