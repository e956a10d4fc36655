"""An HTTP server with LibreTranslate's API.

`running` starts it, and `app` has its routes. `fields` parses a request, `schema` defines requests and responses, and
`errors` has the error responses. `models` translates, and `batching` queues and batches the requests.
"""
