"""The shop's view, as settings and as a query that gives the same documents."""

VIEW = "customers"

VIEW_SETTINGS = f"""
[views.{VIEW}]
table = "SHOP.CUSTOMERS"
columns = ["ID", "NAME", "CITY"]
search = ["NAME", "CITY", "orders.ITEM", "cart.ITEM"]
children.orders = {{ table = "SHOP.ORDERS", on.CUSTOMER = "ID", columns = ["ID", "ITEM"] }}
children.cart = {{ table = "SHOP.CARTS", on.CUSTOMER = "ID", columns = ["ITEM", "QUANTITY"] }}
"""

VIEW_QUERY = """
SELECT ID, json_object(
    'ID', ID, 'NAME', NAME, 'CITY', CITY,
    'orders', (
        SELECT json_group_array(json_object('ID', ID, 'ITEM', ITEM))
        FROM (SELECT * FROM "SHOP.ORDERS" WHERE CUSTOMER = customer.ID ORDER BY ID)
    ),
    'cart', (
        SELECT json_group_array(json_object('ITEM', ITEM, 'QUANTITY', QUANTITY))
        FROM (SELECT * FROM "SHOP.CARTS" WHERE CUSTOMER = customer.ID ORDER BY ITEM)
    )
) FROM "SHOP.CUSTOMERS" AS customer
"""
