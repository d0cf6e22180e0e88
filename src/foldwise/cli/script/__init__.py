"""`foldwise run`: a user's script under the patch. It needs none of the table commands' libraries."""
