{{ include "common.website" (list . (.Files.Get "pages/index.html")) }}
