openapi: 3.0.3
info:
  title: Leasefence
  version: "1"
  license: {name: Apache-2.0}
  description: |
    Leases with fencing tokens. Bodies are JSON with or without a Content-Type.
    An unknown field or query parameter is an error. Times are RFC 3339 UTC by the
    store's clock, and durations are milliseconds. Limits given here are defaults.
    Later releases may add fields to replies.

    A byte-order mark, any case in a field's name, and a token in quotes are accepted, but a repeated field is
    INVALID. Any list in a reply ends early at about 2 MiB.

    A lease or pool may have 256 names, 4,096 segments in all, and 512 KiB counting each folder above each name;
    limits.resources raises all three. A namespace has up to 64 letters, digits, ".", "_" and "-", in any case.
    A holder's name has up to 256 bytes. It is trimmed and normalised to NFC, and its case counts. Other text
    has up to 4,096 bytes, and work up to 256 files.
security:
  - {}
  - apiKey: []
paths:
  /v1/acquire:
    post:
      operationId: acquire
      summary: Take a lease on one or more resources, all or none
      parameters:
        - $ref: "#/components/parameters/namespace"
        - name: Idempotency-Key
          in: header
          description: |
            A repeat with the same key takes over the wait or gives the same grant, which is
            resumed if it has lapsed. It is FENCED if that lease has ended.
            With a body that differs in more than wait_ms and work it is INVALID. Make it random.
          schema: {type: string, maxLength: 256}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [holder]
              properties:
                resource: {$ref: "#/components/schemas/Resource"}
                resources:
                  description: In place of resource.
                  type: array
                  minItems: 1
                  maxItems: 256
                  items: {$ref: "#/components/schemas/Resource"}
                any_of:
                  description: In place of resource. Exactly one free member is granted, and named in the lease's resources.
                  type: array
                  minItems: 1
                  maxItems: 256
                  items: {$ref: "#/components/schemas/Resource"}
                mode: {$ref: "#/components/schemas/Mode"}
                holder: {type: string, minLength: 1, maxLength: 256}
                ttl_ms: {$ref: "#/components/schemas/TTL"}
                wait_ms: {type: integer, format: int64, minimum: 0, maximum: 600000, description: How long to wait in the queue.}
                purpose: {$ref: "#/components/schemas/Text"}
                work: {$ref: "#/components/schemas/Work"}
                if_last_token:
                  description: FENCED if an exclusive lease that overlaps was granted after this token, or if that cannot be known.
                  allOf: [{$ref: "#/components/schemas/TokenInput"}]
      responses:
        "200":
          description: The grant.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Grant"}
        "409": {$ref: "#/components/responses/Held"}
        "412": {$ref: "#/components/responses/Fenced"}
        default: {$ref: "#/components/responses/Error"}
  /v1/renew:
    post:
      operationId: renew
      summary: Extend a lease from now, and resume it if it lapsed and nobody else took it
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [lease_id]
              properties:
                lease_id: {$ref: "#/components/schemas/LeaseID"}
                ttl_ms: {$ref: "#/components/schemas/TTL"}
                quiet: {type: boolean, description: "A refusal is not recorded: the holder is only reading, or will report what it tried."}
      responses:
        "200": {$ref: "#/components/responses/Renewal"}
        "409": {$ref: "#/components/responses/Held"}
        "412": {$ref: "#/components/responses/Fenced"}
        default: {$ref: "#/components/responses/Error"}
  /v1/release:
    post:
      operationId: release
      summary: End a lease; twice, or after it lapsed, is no error
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [lease_id]
              properties:
                lease_id: {$ref: "#/components/schemas/LeaseID"}
                note: {$ref: "#/components/schemas/Text"}
                unused: {type: boolean, description: "Nothing was written but what was reported, so the lease is no change."}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "412": {$ref: "#/components/responses/Fenced"}
        default: {$ref: "#/components/responses/Error"}
  /v1/check:
    get:
      operationId: checkByQuery
      summary: Check whether a token's lease is held now and covers a resource
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/requiredResource"
        - {name: token, in: query, required: true, schema: {$ref: "#/components/schemas/Token"}}
        - {name: holder, in: query, description: Must be the lease's holder., schema: {type: string}}
      responses: &checkResponses
        "200": {$ref: "#/components/responses/Lease"}
        "409": {$ref: "#/components/responses/Lapsed"}
        "412": {$ref: "#/components/responses/Fenced"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: check
      summary: The same, with a body
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [resource, token]
              properties:
                resource: {$ref: "#/components/schemas/Resource"}
                token: {$ref: "#/components/schemas/TokenInput"}
                holder: {type: string}
                secret: {type: string, minLength: 1, description: Must be the secret of the lease's grant.}
      responses: *checkResponses
  /v1/authorize:
    get:
      operationId: authorize
      summary: A check for reverse proxies, which needs the lease's secret
      description: Every other method gets the same answer, and a body is ignored.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/requiredResource"
        - {name: Leasefence-Token, in: header, required: true, schema: {$ref: "#/components/schemas/Token"}}
        - {name: Leasefence-Secret, in: header, required: true, schema: {type: string, minLength: 1}}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "403":
          description: The write must not go ahead. The code is FENCED, LAPSED, INVALID for a bad header, or UNAVAILABLE while the store is down.
          content:
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        default: {$ref: "#/components/responses/Error"}
  /v1/claim:
    post:
      operationId: claim
      summary: Check and renew in one recorded step, before a write
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [lease_id, resource]
              properties:
                lease_id: {$ref: "#/components/schemas/LeaseID"}
                resource: {$ref: "#/components/schemas/Resource"}
                detail: {$ref: "#/components/schemas/Text"}
                seen:
                  description: |
                    A state's revision. The claim is FENCED as changed if others have changed the resource
                    since, or if the history cannot tell. The lease stays held.
                  type: string
                  minLength: 1
      responses:
        "200": {$ref: "#/components/responses/Renewal"}
        "409": {$ref: "#/components/responses/Held"}
        "412": {$ref: "#/components/responses/Fenced"}
        default: {$ref: "#/components/responses/Error"}
  /v1/leases:
    get:
      operationId: listLeases
      summary: List held leases, exclusive before shared, and then lapsed ones, each in order of resource
      description: Pages are not a snapshot, so a lease that lapses or resumes meanwhile can be listed twice or missed.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/holder"
        - $ref: "#/components/parameters/limit"
        - {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/LeaseList"}
        default: {$ref: "#/components/responses/Error"}
  /v1/state:
    get:
      operationId: state
      summary: Read all that bears on one resource
      description: |
        With seen or within_ms, the reply has the changes that others than holder made after both. The first has
        unknown if the store may have lost data since seen, or has dropped another holder's later change as too
        old. within_ms alone reports only a known loss.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/requiredResource"
        - {name: seen, in: query, description: "The revision of an earlier reply, on any resource.", schema: {type: string, minLength: 1}}
        - {name: within_ms, in: query, description: An age., schema: {type: integer, format: int64, minimum: 1}}
        - {name: holder, in: query, description: Whose changes to leave out., schema: {type: string}}
      responses:
        "200":
          description: The state.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/State"}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      operationId: listEvents
      summary: Read the history, oldest first, or follow it
      description: |
        With `Accept: text/event-stream` the reply is a live stream. It starts from now
        unless Last-Event-ID, after, since or tail selects a past; after=0 is all of it.
        The stream starts with a frame that has only an id, and repeats that after 15 s of silence. A reader
        that stalls is dropped after timeouts.write.

        With holder or type, also give resource or since, or the service reads the whole history. With a
        resource, type=write reads only the writes.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/holder"
        - $ref: "#/components/parameters/limit"
        - name: type
          in: query
          description: May be repeated, or separated by commas.
          schema: {type: array, items: {$ref: "#/components/schemas/EventType"}}
        - {name: since, in: query, description: "A time, or a duration before now such as 15m.", schema: {type: string}}
        - {name: after, in: query, description: An event's id or a page's `next`., schema: {type: string}}
        - {name: tail, in: query, description: Take the last events that match instead of the first., schema: {type: boolean}}
        - {name: Last-Event-ID, in: header, description: Where a stream resumes., schema: {type: string}}
      responses:
        "200":
          description: A page of events, or a stream whose data lines are events.
          content:
            application/json:
              schema:
                type: object
                required: [events, next, more, as_of]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  next: {type: string, description: "The `after` of the following request, on the last page too."}
                  more: {type: boolean, description: Whether more events matched than this page holds.}
                  as_of: {$ref: "#/components/schemas/Time"}
            text/event-stream:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: report
      summary: Record a write, a read or a refusal, with no lease or with one that may have ended
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [resource, type]
              properties:
                lease_id: {$ref: "#/components/schemas/LeaseID"}
                holder: {type: string, minLength: 1, maxLength: 256, description: In place of lease_id. The event has the token 0.}
                resource: {$ref: "#/components/schemas/Resource"}
                also:
                  description: Further resources of the same event, which the lease need not cover.
                  type: array
                  maxItems: 256
                  items: {$ref: "#/components/schemas/Resource"}
                work: {$ref: "#/components/schemas/Work"}
                type: {type: string, enum: [write, fenced, read]}
                token:
                  $ref: "#/components/schemas/TokenInput"
                  description: With fenced, if the resource refused someone else. It is that holder's earlier token, or 0 for a client with none.
                detail: {$ref: "#/components/schemas/Text"}
                reason: {$ref: "#/components/schemas/Reason"}
      responses:
        "200":
          description: The event.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Event"}
        "412": {$ref: "#/components/responses/Fenced"}
        default: {$ref: "#/components/responses/Error"}
  /v1/stats:
    get:
      operationId: stats
      summary: Hold times, heartbeat gaps, waits and TTL advice, from the newest history
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/resource"
        - {name: since, in: query, description: "A time, or a duration before now such as 15m.", schema: {type: string}}
      responses:
        "200":
          description: The statistics.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Stats"}
        default: {$ref: "#/components/responses/Error"}
  /v1/timeline:
    get:
      operationId: timeline
      summary: The story of a namespace, with its silences, takeovers, waits and refusals
      description: >-
        The story is worked out from the whole history, and the parameters only select from it.
        A reply takes about 2 MiB at most, so any list may be shorter than its limit; totals says how much there is.
        While a server first reads a long history it answers OVERLOADED; the next request goes on from there.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/holder"
        - {name: text, in: query, description: "Only what shows each of these words, up to 16, whatever their case and accents.", schema: {type: string}}
        - {name: since, in: query, description: "A time, or a duration before now such as 15m. Both ends are included.", schema: {type: string}}
        - {name: until, in: query, description: As since., schema: {type: string}}
        - {name: after, in: query, description: Only the entries recorded after this event. Give an earlier last_event., schema: {type: string}}
        - {name: seen, in: query, description: "An earlier last_event. If it is no part of this history, the reply has replaced.", schema: {type: string}}
        - {name: spans, in: query, description: "False leaves out spans, leases, unread and collisions.", schema: {type: boolean, default: true}}
        - {name: type, in: query, description: "Pages through the entries of one type of event, or silence.", schema: {type: string}}
        - {name: before, in: query, description: The earlier of another page., schema: {type: string}}
        - {name: offset, in: query, description: Skips this many of the newest entries., schema: {type: integer, minimum: 0}}
        - {name: limit, in: query, description: The page has the newest so many entries., schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - {name: state, in: query, description: Lists only these leases., schema: {type: string, enum: [held, lapsed]}}
        - {name: lease_offset, in: query, description: Skips this many leases., schema: {type: integer, minimum: 0}}
        - {name: waiter_offset, in: query, description: Skips this many waiters., schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: The part that was selected.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Timeline"}
        default: {$ref: "#/components/responses/Error"}
  /v1/namespaces:
    get:
      operationId: namespaces
      summary: The namespaces in use that the key may read, in order of name
      responses:
        "200":
          description: Their names.
          content:
            application/json:
              schema:
                type: object
                required: [namespaces]
                properties:
                  namespaces: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/revoke:
    post:
      operationId: revoke
      summary: End the leases that overlap a resource (admin)
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [resource, reason]
              properties:
                resource: {$ref: "#/components/schemas/Resource"}
                reason: {$ref: "#/components/schemas/Text"}
                token:
                  description: End only the lease with this token.
                  allOf: [{$ref: "#/components/schemas/TokenInput"}]
      responses:
        "200": {$ref: "#/components/responses/LeaseList"}
        default: {$ref: "#/components/responses/Error"}
  /v1/floor:
    post:
      operationId: floor
      summary: Make every later token exceed this one; never lowers (admin)
      parameters: [{$ref: "#/components/parameters/namespace"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [token]
              properties:
                token: {$ref: "#/components/schemas/TokenInput"}
      responses:
        "200":
          description: The namespace's counter, which every later token exceeds.
          content:
            application/json:
              schema:
                type: object
                required: [token, as_of]
                properties:
                  token: {$ref: "#/components/schemas/Token"}
                  as_of: {$ref: "#/components/schemas/Time"}
        default: {$ref: "#/components/responses/Error"}
  /v1/backup:
    post:
      operationId: backup
      summary: Copy the embedded store into a folder on the server's machine (admin)
      parameters: [{$ref: "#/components/parameters/namespace"}]
      responses:
        "200":
          description: Where the copy is.
          content:
            application/json:
              schema:
                type: object
                required: [path, as_of]
                properties:
                  path: {type: string}
                  as_of: {$ref: "#/components/schemas/Time"}
        default: {$ref: "#/components/responses/Error"}
  /v1/whoami:
    get:
      operationId: whoami
      summary: Say what the caller's API key may do
      parameters: [{$ref: "#/components/parameters/namespace"}]
      responses:
        "200":
          description: The key's name is empty if the service has no keys. An empty list is no limit.
          content:
            application/json:
              schema:
                type: object
                required: [key, role, namespaces, prefixes]
                properties:
                  key: {type: string}
                  role: {type: string, enum: [reader, agent, admin]}
                  namespaces: {type: array, items: {type: string}}
                  prefixes: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: health
      summary: Say that the process is up
      security: []
      responses:
        "200":
          description: It is.
          content:
            application/json:
              schema:
                type: object
                required: [status, version]
                properties:
                  status: {type: string, enum: [ok]}
                  version: {type: string}
  /readyz:
    get:
      operationId: ready
      summary: Say whether the store could record a grant now
      security: []
      responses:
        "200":
          description: It could.
          content:
            application/json:
              schema:
                type: object
                required: [status, version, store, warnings]
                properties:
                  status: {type: string, enum: [ok]}
                  version: {type: string}
                  store: {type: string, enum: [embedded, redis]}
                  warnings:
                    description: Each store setting that weakens a promise, with the remedy.
                    type: array
                    items: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      security: []
      responses:
        "200":
          description: The metrics.
          content:
            text/plain:
              schema: {type: string}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This description
      security: []
      responses:
        "200":
          description: The description.
          content:
            application/yaml:
              schema: {type: object}
  /:
    get:
      operationId: page
      summary: The web page
      security: []
      responses:
        "200":
          description: The page, which asks for a key if the service needs one.
          content:
            text/html: {}
  /assets/{file}:
    get:
      operationId: asset
      summary: One of the web page's own files, whose names may change
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The file.
components:
  securitySchemes:
    apiKey: {type: http, scheme: bearer, description: Needed if the service has a keys file.}
  parameters:
    namespace:
      name: namespace
      in: query
      schema: {type: string, default: default, maxLength: 64}
    resource:
      name: resource
      in: query
      description: Only what overlaps this resource.
      schema: {$ref: "#/components/schemas/Resource"}
    requiredResource:
      name: resource
      in: query
      required: true
      schema: {$ref: "#/components/schemas/Resource"}
    holder:
      name: holder
      in: query
      description: Only this holder's.
      schema: {type: string}
    limit:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
  responses:
    Lease:
      description: The lease.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Lease"}
    Renewal:
      description: The lease, and whether it resumed.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Lease"
              - type: object
                required: [resumed]
                properties:
                  resumed: {type: boolean}
    LeaseList:
      description: The leases.
      content:
        application/json:
          schema:
            type: object
            required: [leases, as_of]
            properties:
              leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
              next: {type: string, description: Present if there may be another page.}
              more_leases: {type: integer, description: How many more a revoke ended than fit in about 2 MiB.}
              as_of: {$ref: "#/components/schemas/Time"}
    Fenced:
      description: FENCED. Never retry; read the state and re-plan.
      content:
        application/problem+json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Problem"
              - {type: object, required: [reason, message, as_of]}
    Held:
      description: |
        HELD. Someone has it or is ahead in the queue, or the wait would be a deadlock. Processes with one
        holder name count as one holder in a deadlock, but may queue behind each other. A cycle of hundreds of
        holders, or through more than 64 readers, may not be found, and its waits then time out.
      headers:
        Retry-After: {required: true, schema: {type: integer}}
      content:
        application/problem+json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Problem"
              - {type: object, required: [held_by, waiters, as_of]}
    Lapsed:
      description: LAPSED. The lease is past its deadline and nobody else has taken it, so a renew resumes it.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Error:
      description: INVALID (400, 404, 405, 413), UNAUTHORIZED (401), FORBIDDEN (403), OVERLOADED (429) or UNAVAILABLE (503).
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
  schemas:
    Resource:
      description: |
        A path of up to 1,024 bytes and 64 segments. Two overlap if they are equal or one is a folder above the
        other. Names are compared after Unicode NFC and case folding. Outer spaces and empty or "." segments are
        dropped, and "\" is read as "/". A name with ".." or a control character is refused.
      type: string
      minLength: 1
    Token:
      description: |
        A new token is the highest of the last one plus 1, the store's clock in Unix microseconds, and the
        highest that this server has seen plus 1. Tokens stay below 2^53, so JSON holds them exactly.
      type: integer
      format: int64
      minimum: 0
      maximum: 9007199254740991
    TokenInput:
      oneOf:
        - $ref: "#/components/schemas/Token"
        - {type: string, pattern: "^[0-9]+$"}
    LeaseID: {type: string, description: The opaque secret from the grant.}
    TTL: {type: integer, format: int64, minimum: 100, maximum: 3600000, description: 60000 unless given.}
    Text: {type: string, maxLength: 4096}
    Time: {type: string, format: date-time}
    LeaseState: {type: string, enum: [held, lapsed, superseded, released, revoked, reset]}
    EventType: {type: string, enum: [grant, expire, resume, release, revoke, claim, write, fenced, floor, reset, read]}
    Reason:
      description: All come with FENCED but deadlock, which comes with HELD.
      type: string
      enum: [superseded, released, revoked, reset, max_hold, not_covered, unknown, changed, unread, read_only, conflict, deadlock]
    Mode:
      description: Exclusive unless given. Shared leases overlap each other and no exclusive one, and cannot write.
      type: string
      enum: [exclusive, shared]
    Work:
      description: Where a holder works and, with a change or a refusal, on what. It is kept as sent, up to 64 KiB of JSON.
      type: object
      properties:
        action: {type: string, description: "The command sends edit, push, run, acquire or seal, and gone with a read that found a branch deleted and these files unmerged."}
        tree: {type: string, description: "The work tree, as HOST:PATH."}
        branch: {type: string}
        commit: {type: string}
        database: {type: string, description: Tells the database that a command reached from any other.}
        files:
          type: array
          maxItems: 256
          items:
            type: object
            required: [path]
            properties:
              path: {type: string, description: From the project's root.}
              blob: {type: string, description: Git's id of the content. Absent if the file was deleted.}
              was: {type: array, items: {type: string}, description: The ids of its earlier contents.}
              slot: {type: string, description: "The place that a migration takes, in words. Two with one slot collide."}
              collides: {type: string, description: "With a conflict, the migration that the base already has."}
        more_files: {type: integer, description: How many did not fit in files.}
        versions: {type: array, items: {type: string}, description: The migrations that a command applied.}
        dropped: {type: array, items: {type: string}, description: The commits of others that a push took off the branch or their migrations that a run undid.}
        rival: {type: string, description: The holder whose work a refusal was about.}
    Change:
      description: |
        A reported write, or the end of an exclusive lease that was not released as unused, for each resource on
        which it reported none. A lapse counts until the lease resumes.
      type: object
      required: [holder, at, detail, resources]
      properties:
        holder: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        detail: {type: string, description: "The report's, or else the lease's note or purpose."}
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        token:
          description: Absent if it was made with no lease.
          allOf: [{$ref: "#/components/schemas/Token"}]
        work: {$ref: "#/components/schemas/Work"}
        unknown: {type: boolean, description: "Set on a first entry with no holder if the history cannot tell. Its detail says why."}
    Lease:
      type: object
      required: [resources, holder, purpose, token, state, ttl_ms, granted_at, renewed_at, expires_at, expires_in_ms, as_of]
      properties:
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        holder: {type: string}
        purpose: {type: string}
        work: {$ref: "#/components/schemas/Work"}
        token: {$ref: "#/components/schemas/Token"}
        state: {$ref: "#/components/schemas/LeaseState"}
        mode: {$ref: "#/components/schemas/Mode"}
        ttl_ms: {type: integer, format: int64}
        granted_at: {$ref: "#/components/schemas/Time"}
        renewed_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        expires_in_ms: {type: integer, format: int64, minimum: 0, description: Zero unless the lease is held.}
        as_of: {$ref: "#/components/schemas/Time"}
    Grant:
      allOf:
        - $ref: "#/components/schemas/Lease"
        - type: object
          required: [lease_id, secret, namespace, previous]
          properties:
            lease_id: {$ref: "#/components/schemas/LeaseID"}
            secret: {type: string, description: Proves the lease to a check. It can neither renew nor release it.}
            namespace: {type: string}
            previous:
              description: For each resource with an earlier lease on record, the last exclusive one that overlapped it; up to about 2 MiB.
              type: array
              items: {$ref: "#/components/schemas/Previous"}
    Previous:
      type: object
      required: [resource, holder, purpose, token, state, ended_at, note, writes]
      properties:
        resource: {$ref: "#/components/schemas/Resource"}
        holder: {type: string}
        purpose: {type: string}
        token: {$ref: "#/components/schemas/Token"}
        state: {$ref: "#/components/schemas/LeaseState"}
        mode: {$ref: "#/components/schemas/Mode"}
        ended_at: {$ref: "#/components/schemas/Time"}
        note: {type: string, description: "What the holder left on release, or the reason for a revoke."}
        writes:
          description: The last ten that guards reported.
          type: array
          items:
            type: object
            required: [at, resource, detail]
            properties:
              at: {$ref: "#/components/schemas/Time"}
              resource: {$ref: "#/components/schemas/Resource"}
              detail: {type: string}
    Waiter:
      type: object
      required: [resources, holder, purpose, since]
      properties:
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        holder: {type: string}
        purpose: {type: string}
        work: {$ref: "#/components/schemas/Work"}
        since: {$ref: "#/components/schemas/Time"}
        mode: {$ref: "#/components/schemas/Mode"}
        pool: {type: boolean, description: Set if it waits for any one of its resources.}
    State:
      type: object
      required: [resource, leases, waiters, truncated, last_token, highest_token, events, revision, as_of]
      properties:
        resource: {$ref: "#/components/schemas/Resource"}
        leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
        waiters: {type: array, items: {$ref: "#/components/schemas/Waiter"}}
        truncated: {type: boolean, description: Whether there may be more than the 100 leases or waiters listed.}
        last_token:
          description: The newest exclusive token on record that overlaps the resource, or 0.
          allOf: [{$ref: "#/components/schemas/Token"}]
        highest_token:
          description: The namespace's counter.
          allOf: [{$ref: "#/components/schemas/Token"}]
        events: {type: array, description: The last 20., items: {$ref: "#/components/schemas/Event"}}
        revision: {type: string, description: Opaque. The point in the namespace's history up to which the reply is complete.}
        changes:
          description: Present with seen or within_ms. Oldest first, up to 200 or about 1 MiB.
          type: array
          items: {$ref: "#/components/schemas/Change"}
        more_changes: {type: boolean, description: "The list was cut, so ask again with revision as seen."}
        as_of: {$ref: "#/components/schemas/Time"}
    Event:
      type: object
      required: [id, at, type, resources, holder, token, detail]
      properties:
        id: {type: string, description: Opaque.}
        at:
          description: For an expire, the deadline.
          allOf: [{$ref: "#/components/schemas/Time"}]
        type: {$ref: "#/components/schemas/EventType"}
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        holder: {type: string}
        token: {$ref: "#/components/schemas/Token"}
        detail: {type: string, description: "A grant's purpose, a release's note, a revoke's reason, or the detail of a claim or report."}
        work:
          description: The report's, or else the lease's.
          allOf: [{$ref: "#/components/schemas/Work"}]
        unused: {type: boolean, description: Set on the release of a lease that is no change.}
        reason: {$ref: "#/components/schemas/Reason"}
        count:
          description: |
            How many refusals a fenced event stands for; 1 if absent. The first 32 refusals of one lease for one
            reason get an event each. After that, one is recorded each time the number doubles, until an hour
            passes without any. Refusals that have no lease share one count for each API key. So do all
            refusals, once they fill a quarter of the history.
          type: integer
          format: int64
        key: {type: string, description: The name of the API key that caused it.}
        waited_ms: {type: integer, format: int64, description: How long a grant waited in the queue.}
        pool: {type: boolean, description: Set on a grant that was picked from a pool.}
        mode:
          description: Left out unless the lease is shared.
          allOf: [{$ref: "#/components/schemas/Mode"}]
        ttl_ms: {type: integer, format: int64}
        granted_at: {$ref: "#/components/schemas/Time"}
        renewed_at:
          description: The lease's last heartbeat before the event.
          allOf: [{$ref: "#/components/schemas/Time"}]
        max_gap_ms: {type: integer, format: int64, description: The longest gap between the lease's heartbeats up to renewed_at.}
    Timeline:
      type: object
      required: [entries, spans, waiters, totals, last_event, as_of]
      properties:
        entries:
          description: In the order of recording. A lapse can be recorded after its time.
          type: array
          items: {$ref: "#/components/schemas/TimelineEntry"}
        earlier: {type: string, description: The before of the previous page. Absent if there is none.}
        spans:
          description: The leases that touch the period, by token. Of more than 1,000, the held are kept and then those in trouble, up to 100 a holder.
          type: array
          items: {$ref: "#/components/schemas/Span"}
        waiters:
          description: The first 100 in the queue now. A filter keeps a waiter together with the leases in its way.
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Waiter"
              - type: object
                required: [behind]
                properties:
                  behind: {type: array, items: {type: string}, description: The first few holders whose leases keep it out.}
                  more_behind: {type: integer, description: How many other holders do.}
                  ahead: {type: array, items: {type: string}, description: The first few holders whose requests go first.}
                  more_ahead: {type: integer}
        leases:
          description: Up to 100 that are held or lapsed now, the longest held first.
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Lease"
              - type: object
                required: [revoke_as]
                properties:
                  pool: {type: boolean}
                  revoke_as: {type: string, description: A resource by which this key may name the lease in a revoke.}
        unread:
          description: For up to 100 holders, the newest refusal of the last day that no read has followed.
          type: array
          items: {$ref: "#/components/schemas/TimelineEntry"}
        collisions:
          description: Up to 100 sets of migrations with one slot, as reported in the last week.
          type: array
          items:
            type: object
            required: [slot, resources, migrations]
            properties:
              slot: {type: string}
              resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
              merged: {type: string, description: "The path of the other migration, if a push found it on the base."}
              migrations:
                type: array
                items:
                  type: object
                  required: [path, holder, at]
                  properties:
                    path: {type: string}
                    holder: {type: string}
                    branch: {type: string}
                    tree: {type: string}
                    at: {$ref: "#/components/schemas/Time"}
        totals:
          description: All that was selected, on every page.
          type: object
          required: [entries, refusals, spans, holders]
          properties:
            entries: {type: integer}
            refusals: {type: integer, format: int64}
            more_refusals: {type: boolean, description: "They include a flood, whose newest refusals may not be in the history yet."}
            spans: {type: integer}
            holders: {type: integer}
            waiters: {type: integer}
            held: {type: integer}
            lapsed: {type: integer}
            more_lapsed: {type: boolean, description: "There are lapsed leases beyond the 20,000 that were read."}
            unread: {type: integer}
            collisions: {type: integer}
            first: {$ref: "#/components/schemas/Time"}
            last: {$ref: "#/components/schemas/Time"}
        known_since:
          description: Present if the history before this time has been dropped.
          allOf: [{$ref: "#/components/schemas/Time"}]
        last_event: {type: string, description: "The id of the namespace's newest event, or empty."}
        replaced: {type: boolean, description: "The service has other data than when it gave seen, or has lost some."}
        as_of: {$ref: "#/components/schemas/Time"}
    TimelineEntry:
      description: An Event with a summary, or a silence, which has an empty id.
      type: object
      required: [id, at, type, resources, holder, token, detail, summary]
      properties:
        id: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        type: {type: string, description: "A type of event, or silence."}
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        holder: {type: string}
        token: {$ref: "#/components/schemas/Token"}
        detail: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
        count: {type: integer, format: int64}
        key: {type: string}
        mode: {type: string}
        pool: {type: boolean}
        waited_ms: {type: integer, format: int64}
        ttl_ms: {type: integer, format: int64}
        granted_at: {$ref: "#/components/schemas/Time"}
        renewed_at: {$ref: "#/components/schemas/Time"}
        max_gap_ms: {type: integer, format: int64}
        work: {$ref: "#/components/schemas/Work"}
        unused: {type: boolean}
        summary: {type: string}
        from:
          description: When a silence began.
          allOf: [{$ref: "#/components/schemas/Time"}]
        ongoing: {type: boolean, description: The silence has not ended.}
        supersedes: {type: array, items: {$ref: "#/components/schemas/Token"}, description: The lapsed leases that a grant took over.}
        unread: {type: boolean, description: "Set on a holder's last refusal on a resource until it reports a read, or writes there again."}
    Span:
      description: What one lease went through. A refused token that never stood for the resource has a span with no holds.
      allOf:
        - $ref: "#/components/schemas/Period"
        - type: object
          required: [token, holder, resources, purpose, holds, silences, marks]
          properties:
            token: {$ref: "#/components/schemas/Token"}
            holder: {type: string}
            resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
            purpose: {type: string}
            mode: {type: string}
            pool: {type: boolean}
            wait: {$ref: "#/components/schemas/Period"}
            holds: {type: array, maxItems: 50, items: {$ref: "#/components/schemas/Period"}}
            silences: {type: array, maxItems: 50, items: {$ref: "#/components/schemas/Period"}}
            marks:
              description: Its lapses, writes, refusals, reads and revokes in the period; the newest 20 of each type.
              type: array
              items: {$ref: "#/components/schemas/TimelineEntry"}
            more_marks: {type: integer, description: How many others there are.}
            supersedes: {type: array, items: {$ref: "#/components/schemas/Token"}}
            taken_over:
              description: The grant that ended it after a lapse, whatever was selected.
              type: object
              required: [holder, token, at]
              properties:
                holder: {type: string}
                token: {$ref: "#/components/schemas/Token"}
                at: {$ref: "#/components/schemas/Time"}
    Period:
      type: object
      required: [from, to]
      properties:
        from: {$ref: "#/components/schemas/Time"}
        to: {$ref: "#/components/schemas/Time"}
        ongoing: {type: boolean, description: "It has not ended, and to is the time of the reply."}
    Stats:
      type: object
      required: [window, overall, resources, more_resources, reservations, reservation_ms, as_of]
      properties:
        window:
          description: What was read.
          type: object
          required: [events, truncated, held_truncated]
          properties:
            from: {$ref: "#/components/schemas/Time"}
            to: {$ref: "#/components/schemas/Time"}
            events: {type: integer}
            truncated: {type: boolean, description: There are older events that were not read.}
            held_truncated: {type: boolean, description: There are held leases that were not read.}
        overall: {$ref: "#/components/schemas/Usage"}
        resources: {type: array, description: The 50 busiest., items: {$ref: "#/components/schemas/Usage"}}
        more_resources: {type: integer}
        reservations:
          description: Up to 10 leases held for reservation_ms or more, those still held first.
          type: array
          items:
            type: object
            required: [resources, holder, token, granted_at, held_ms, still_held]
            properties:
              resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
              holder: {type: string}
              token: {$ref: "#/components/schemas/Token"}
              granted_at: {$ref: "#/components/schemas/Time"}
              held_ms: {type: integer, format: int64}
              still_held: {type: boolean}
        reservation_ms: {type: integer, format: int64}
        as_of: {$ref: "#/components/schemas/Time"}
    Usage:
      description: A set of leases. `gap` has one value a lease, the longest silence that its holder came back from.
      type: object
      required: [leases, lapsed, abandoned, fenced, fence_rate, reservations, hold, gap, wait, ttl_ms, enough_data, candidates, advice]
      properties:
        resource: {type: string, description: Absent from `overall`.}
        leases: {type: integer}
        lapsed: {type: integer}
        abandoned: {type: integer, description: "Lapsed, and the holder has not come back."}
        fenced: {type: integer, description: Refused at least once.}
        fence_rate: {type: number}
        reservations: {type: integer}
        hold: {$ref: "#/components/schemas/Distribution"}
        gap: {$ref: "#/components/schemas/Distribution"}
        wait: {$ref: "#/components/schemas/Distribution"}
        ttl_ms: {type: integer, format: int64, description: The TTL that most of the leases had.}
        enough_data: {type: boolean}
        candidates:
          type: array
          items:
            type: object
            required: [ttl_ms, would_lapse, lapse_rate, blocked_ms]
            properties:
              ttl_ms: {type: integer, format: int64, description: Also the longest that one dead holder would block.}
              would_lapse: {type: integer, description: Leases that would have lapsed under a live holder.}
              lapse_rate: {type: number}
              blocked_ms: {type: integer, format: int64, description: How long the abandoned leases would have blocked in all.}
        recommended_ttl_ms: {type: integer, format: int64, description: Absent without enough data.}
        advice: {type: string}
    Distribution:
      description: Nearest-rank percentiles, which are zero if count is.
      type: object
      required: [count, p50_ms, p90_ms, p99_ms, max_ms]
      properties:
        count: {type: integer}
        p50_ms: {type: integer, format: int64}
        p90_ms: {type: integer, format: int64}
        p99_ms: {type: integer, format: int64}
        max_ms: {type: integer, format: int64}
    Problem:
      description: RFC 9457.
      type: object
      required: [status, title, code, detail, retryable]
      properties:
        status: {type: integer}
        title: {type: string}
        code: {type: string, enum: [FENCED, HELD, LAPSED, INVALID, UNAUTHORIZED, FORBIDDEN, OVERLOADED, UNAVAILABLE]}
        detail: {type: string}
        retryable: {type: boolean}
        field: {type: string, description: The input that an INVALID is about.}
        reason: {$ref: "#/components/schemas/Reason"}
        message: {type: string, description: "The FENCED text, written for a model."}
        resource: {$ref: "#/components/schemas/Resource"}
        token: {$ref: "#/components/schemas/Token"}
        current_token: {$ref: "#/components/schemas/Token"}
        current_holder: {type: string}
        changes: {type: array, description: "What others did, with the reason changed.", items: {$ref: "#/components/schemas/Change"}}
        held_by: {type: array, description: Up to 16., items: {$ref: "#/components/schemas/Lease"}}
        waiters: {type: array, description: Up to 16 that are ahead in the queue or in the cycle., items: {$ref: "#/components/schemas/Waiter"}}
        as_of: {$ref: "#/components/schemas/Time"}
