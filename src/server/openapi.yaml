# The guarded routes are added from routes.rs. Each answers with the schema that has its name.
openapi: 3.0.3
info:
  title: Windlass
  description: Airship Armada's REST API, with routes to preview, to show status and to stream events.
  license: {name: Apache-2.0}
security: [{token: []}, {bearer: []}]
paths:
  /versions:
    get:
      operationId: Versions
      summary: The API's versions
      security: []
      responses: {"200": {description: Each version's path and status, content: {application/json: {schema: {type: object}}}}}
  /api/v1.0/health:
    get:
      operationId: Health
      summary: Whether the server runs
      security: []
      responses: {"204": {description: It does}}
  /api/v1.0/metrics:
    get:
      operationId: Metrics
      summary: Prometheus metrics
      security: []
      responses: {"200": {description: The metrics, content: {text/plain: {}, application/openmetrics-text: {}}}}
  /api/v1.0/openapi.json:
    get:
      operationId: OpenApi
      summary: This document
      security: []
      responses: {"200": {description: The document, content: {application/json: {schema: {type: object}}}}}
components:
  securitySchemes:
    token: {type: apiKey, in: header, name: X-Auth-Token}
    bearer: {type: http, scheme: bearer}
  requestBodies:
    Documents:
      required: true
      content:
        application/x-yaml: {schema: {type: string, description: A stream of Armada documents}}
        application/json:
          schema:
            type: object
            description: It needs `hrefs` or `documents`.
            properties:
              hrefs: &references {description: References that the server resolves, oneOf: [&text {type: string}, &texts {type: array, items: *text}]}
              href: *references
              documents: &streams
                type: array
                items: {type: object, required: [name, text], properties: {name: *text, text: *text}}
              values: *streams
              overrides:
                type: array
                description: A string is as for `--set`, and `json` as for `--set-json`.
                items: {oneOf: [*text, {type: object, required: [json], properties: {json: *text}}]}
  schemas:
    Status:
      type: object
      properties: {tiller: {type: object, properties: {state: &flag {type: boolean}, version: *text}}}
    Releases:
      type: object
      properties: {releases: {type: object, additionalProperties: *texts}}
    Apply:
      type: object
      required: [message]
      properties:
        message:
          type: object
          properties:
            install: *texts
            upgrade: *texts
            diff: {type: array, items: {type: object, additionalProperties: *text}}
            purge: *texts
            protected: *texts
        report: &report {type: object, description: Only with `with_report`.}
    Validate:
      type: object
      properties:
        kind: {type: string, enum: [Status]}
        status: {type: string, enum: [Success, Failure]}
        message: *text
        code: {type: integer}
        details: &details
          type: object
          properties:
            errorCount: {type: integer}
            messageList: {type: array, items: {type: object, properties: {message: *text, error: *flag}}}
    Rollback: {type: object, properties: {message: *text}}
    Test:
      type: object
      description: "`result` starts with `PASSED: ` or `FAILED: `."
      properties: {result: *text, message: *text}
    Tests:
      type: object
      properties: {tests: {type: object, properties: {passed: *texts, skipped: *texts, failed: *texts}}}
    Plan:
      type: object
      description: What `windlass plan -o json` prints.
      properties:
        manifest: *text
        steps:
          type: array
          items: {type: object, properties: {group: *text, chart: *text, release: *text, action: *text, reason: *text}}
        warnings: *texts
        error: {type: object, nullable: true, properties: {cause: *text, message: *text}}
    ChartStatus:
      type: object
      description: What `windlass status -o json` prints.
      properties:
        manifest: *text
        charts:
          type: array
          items: {type: object, properties: {chart: *text, release: *text, state: *text, matches_documents: *flag, messages: *texts}}
    Event:
      type: object
      required: [event]
      description: The last line's `event` is `result`. Pass over kinds that you do not know.
      properties:
        event: *text
        chart: *text
        text: *text
        status: {type: integer, description: The status that the route would have answered with.}
        result: {type: object, description: What the command prints with `-o json`.}
    Failure:
      oneOf:
        - type: object
          required: [type, message]
          properties: {type: {type: string, enum: [error]}, message: *text, retry: *flag, report: *report}
        - type: object
          required: [kind, message, code]
          properties:
            kind: {type: string, enum: [status, Status]}
            message: *text
            details: *details
            code: {oneOf: [*text, {type: integer}]}
