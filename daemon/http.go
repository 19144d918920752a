package daemon

import (
	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/daemon/web"
)

// listenHTTP serves the health checks from now on, and the page and the metrics once offer is called.
func (d *daemon) listenHTTP() (offer func(control.Service), stop func(), _ error) {
	if d.HTTP == "" {
		return func(control.Service) {}, func() {}, nil
	}
	server, err := web.Listen(web.Options{
		Address: d.HTTP, Token: d.Token, Version: d.Version, Namespace: d.Runner.Namespace, Log: d.log,
		Health: d.Health, Readiness: d.readiness, Operating: d.ready.Load,
	})
	if err != nil {
		return nil, nil, err
	}
	d.observe = server.Observe
	d.log.Info().Str("url", server.URL()).Msg("serving HTTP")
	return server.Offer, server.Close, nil
}
