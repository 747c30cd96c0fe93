package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
)

func ExampleLoop() {
	ctx := context.Background()
	service, err := client.New(client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	loop, err := service.NewLoop(client.LoopConfig{
		Holder: "agent-A",
		Seal: func(ctx context.Context, grant api.Grant) error {
			data, err := json.Marshal(grant)
			if err != nil {
				return err
			}
			seal := exec.CommandContext(ctx, "leasefence", "seal", "--holder", grant.Holder)
			seal.Stdin, seal.Stdout = bytes.NewReader(data), os.Stdout // The fresh state, for the model.
			return seal.Run()
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := loop.Acquire(ctx, api.AcquireRequest{Resource: "db/migrations", Purpose: "add a currency column"}); err != nil {
		log.Fatal(err)
	}

	// The lease lives as long as the test suite does, and lapses if the model stalls.
	err = loop.Run(ctx, exec.Command("make", "test"))
	if errors.Is(err, client.ErrFenced) {
		fmt.Println(err) // The tool's result: it sends the model to read_state.
		return
	}
	fmt.Println(loop.Status(ctx)) // Context for the model's next turn.
	if err := loop.Release(ctx, "0042 adds invoices.currency"); err != nil {
		log.Print(err)
	}
}

// loop stands for the one that ExampleLoop makes.
var loop *client.Loop

func ExampleLoop_Tool() {
	var plan []byte
	err := loop.Tool(context.Background(), func(context.Context) (err error) {
		plan, err = os.ReadFile("docs/plan.md")
		return err
	})
	fmt.Println(string(plan), err)
}

func ExampleLoop_Approve() {
	ctx := context.Background()
	approved, err := loop.Approve(ctx, func(context.Context) (bool, error) {
		fmt.Print("Push feat/billing-schema? ")
		var answer string
		_, err := fmt.Scanln(&answer)
		return answer == "y", err
	})
	if approved {
		err = loop.Run(ctx, exec.Command("leasefence", "push", "--holder", "agent-A"))
	}
	fmt.Println(err) // FENCED if another agent came while the person was deciding.
}

func ExampleStatus_String() {
	now := time.Date(2026, time.March, 4, 14, 40, 7, 0, time.UTC)
	fmt.Println(client.Status{
		Holder: "agent-A",
		AsOf:   now,
		Leases: []api.Lease{{Resources: []string{"docs/plan.md"}, Token: 35, State: api.StateHeld, ExpiresAt: now.Add(time.Minute)}},
		Fenced: []string{"db/migrations"},
	})
	// Output:
	// [Leasefence status of "agent-A" as of 2026-03-04T14:40:07Z. It replaces every earlier statement about leases and locks.]
	// FENCED: you lost "db/migrations". Read its state and re-plan before any acquire or write.
	// You hold "docs/plan.md", token 35, until 2026-03-04T14:41:07Z unless a tool call renews it.
	// [End of Leasefence status]
}
