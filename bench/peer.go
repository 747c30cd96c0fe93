package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/redis/go-redis/v9"
)

// peerCommand makes this binary the empty, synced or bare handler.
const peerCommand = "serve-peer"

// Each script returns 0 for a refusal.
var (
	acquireScript = redis.NewScript(`
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return 0 end
return redis.call('INCR', KEYS[2])`)
	releaseScript = redis.NewScript(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[1])`)
)

func servePeer(ctx context.Context, name, address, redisAddress, logPath string) error {
	server := &http.Server{Addr: address, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	switch name {
	case bare:
		server.Handler = bareHandler(redis.NewClient(&redis.Options{Addr: redisAddress, PoolSize: 64}))
	case synced:
		file, err := os.Create(logPath)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		server.Handler = &syncedLog{file: file}
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type bareRequest struct {
	Resource string `json:"resource"`
	TTL      int64  `json:"ttl_ms"`
	LeaseID  string `json:"lease_id"`
}

func bareHandler(db *redis.Client) http.Handler {
	router := chi.NewRouter()
	router.Post("/v1/acquire", bareRoute(func(ctx context.Context, req bareRequest) (string, int64, error) {
		id := rand.Text() + ":" + req.Resource
		token, err := acquireScript.Run(ctx, db, []string{"lock:" + req.Resource, "token"}, id, req.TTL).Int64()
		return fmt.Sprintf(`{"lease_id":%q,"token":%d,"state":"held"}`, id, token), token, err
	}))
	router.Post("/v1/release", bareRoute(func(ctx context.Context, req bareRequest) (string, int64, error) {
		_, resource, _ := strings.Cut(req.LeaseID, ":")
		deleted, err := releaseScript.Run(ctx, db, []string{"lock:" + resource}, req.LeaseID).Int64()
		return `{"state":"released"}`, deleted, err
	}))
	return router
}

func bareRoute(run func(context.Context, bareRequest) (reply string, result int64, err error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var req bareRequest
		if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch reply, result, err := run(r.Context(), req); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case result == 0:
			http.Error(w, "another holder has it", http.StatusConflict)
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, reply)
		}
	}
}
