package simulation

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// described prints a goal, a step, an event or an error in one short line.
type described struct{ value any }

func (d described) String() string {
	switch v := d.value.(type) {
	case nil:
		return "ok"
	case error:
		if r, fenced := holder.RefusalOf(v); fenced {
			return fmt.Sprintf("FENCED %s on %s (token %d, now %d %s)", r.Reason, r.Resource, r.Token, r.CurrentToken, r.CurrentHolder)
		}
		return api.Clip(v.Error(), 100)
	case holder.Event:
		if v.Err == nil && v.Grant.Token != 0 {
			return fmt.Sprintf("token %d on %v", v.Grant.Token, v.Grant.Resources)
		}
		return described{v.Err}.String()
	case holder.Lease:
		return fmt.Sprintf("token %d", v.Token)
	case holder.Resources:
		return fmt.Sprint(v.Names())
	case *api.Token:
		return v.String()
	case fmt.Stringer:
		return v.String()
	}
	v := reflect.ValueOf(d.value)
	if v.Kind() != reflect.Struct {
		return fmt.Sprint(d.value)
	}
	words := []string{strings.TrimSuffix(v.Type().Name(), "Request")}
	for field, value := range v.Fields() {
		switch {
		case value.IsZero(), field.Name == "Holder", field.Name == "Detail":
		case field.Name == "LeaseID":
			parts := strings.Split(value.String(), "_")
			token, _ := strconv.ParseInt(parts[len(parts)-2], 36, 64)
			words = append(words, fmt.Sprintf("token %d", token))
		default:
			words = append(words, fmt.Sprintf("%s=%v", field.Name, described{value.Interface()}))
		}
	}
	return strings.Join(words, " ")
}
