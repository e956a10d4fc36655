"""An HTTP server with LibreTranslate's API.

`running` starts it, and `app` has its routes. `fields` reads a request, `schema` defines requests and answers, and
`refusals` writes errors. `models` translates, and `batching` decides what is translated when.
"""
